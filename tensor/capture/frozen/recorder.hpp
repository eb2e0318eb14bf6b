#pragma once

#include <ebb/tensor/capture/frozen/frozen_plan.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <unordered_map>
#include <unordered_set>

namespace ebb::detail::planning {

/// What the caller gets for a result: a copy, at which gradients end.
Tensor exported(const Tensor& result);

/// Writes down what this thread does with tensors while it lives. It owns none of them, so the step behaves as ever.
class Recorder final : public Observer {
 public:
  /// Replaces the arguments by stand-ins. A variable stays, and counts as external: its identity matters.
  explicit Recorder(Bundle& arguments);
  ~Recorder() override;
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Replaces the results and the new gradients by copies. The stand-ins must be gone.
  Recording finish(Bundle& results);
  /// After finish(): a tensor that the step made and left somewhere, where a replay would not.
  std::optional<Array> leftover() const { return leftover_; }
  /// False if a replay would follow the step into its handling of an error.
  bool is_sound() const { return is_sound_; }

  bool is_frozen() const override { return true; }
  bool on_dispatch(const Call& call, Device device) override;
  void on_new_storage(const Tensor& owner) override;
  void on_failure() override { is_sound_ = false; }
  void on_gradient(const Tensor& variable, bool is_read) override;
  /// Throws unless the tensor is new, and no primitive has touched it.
  void on_host_access(const Tensor& tensor) override;

 private:
  /// The weak pointers also keep the addresses that the maps go by from being used again.
  struct KnownStorage {
    std::weak_ptr<Storage> alive;
    size_t buffer;
    std::optional<Array> made_for{};  // if it is a stand-in, or the step has made it
    bool is_untouched = false;
    bool is_filled_by_host = false;  // and by no primitive since
    const std::byte* snapshot = nullptr;
  };
  struct Gradient {
    std::weak_ptr<TensorImpl> variable;
    Tensor original{};  // if it was read
    std::weak_ptr<TensorImpl> stand_in{};
  };

  Tensor stand_in_for(const Tensor& tensor, Port port);
  KnownStorage& known_storage(const Tensor& tensor);
  Ref ref_to(const Tensor& tensor);
  void keep_as_constant(KnownStorage& storage);
  void export_copy(Tensor& tensor, Port port);
  bool restore(Gradient& gradient);
  void look_for_leftovers();

  Recording recording_;
  std::unordered_map<const Storage*, KnownStorage> storages_;
  std::unordered_set<const TensorImpl*> variables_;
  std::vector<Gradient> gradients_;
  std::optional<Array> leftover_;
  bool is_sound_ = true;
  ObserverScope scope_{this};
};

}  // namespace ebb::detail::planning
