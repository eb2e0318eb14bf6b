#pragma once

// Weights in the form that a kernel wants: packed, transformed, reordered or converted. Such a form belongs to the
// weight's storage until that is written, so eager inference and all plans share it.

#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail {

/// One form of one view of a weight.
class PreparedWeight {
 public:
  /// Computes it, at `wish` if the backend can.
  PreparedWeight(const Array& weight, Device device, Preparation preparation, Address wish = {});

  const std::shared_ptr<Storage>& storage() const { return storage_; }
  const Array& array() const { return preparation_.result; }
  bool is_form_of(const Array& weight, const Preparation& preparation) const;

  void mark_outdated() { state_ = State::outdated; }
  /// Computes it again in place, if the weight has been written. It allocates nothing, and takes no lock.
  void refresh();

 private:
  enum class State : uint8_t { current, outdated, refreshing };

  void compute() const;

  Array weight_;
  Preparation preparation_;
  std::shared_ptr<Storage> storage_;
  std::atomic<State> state_ = State::current;
};

enum class Prepare : uint8_t {
  if_there_is_room,
  /// For a frozen plan. While it keeps the form, a write to the weight only marks that as outdated.
  past_any_limit,
};

/// The current form of `weight`, which lies in `storage`. It is null if there is no room for a new one.
std::shared_ptr<PreparedWeight> prepared(Storage& storage, const Array& weight, const Preparation& preparation,
                                         Prepare when = Prepare::if_there_is_room, Address wish = {});

/// Whether an eager kernel should look for a form of this storage.
bool is_weight_in_inference(const Storage& storage);

/// For a kernel to read. It is copy_as(), but in eager inference a weight's copy is made only once.
Tensor prepared_copy(const Tensor& source, const Dims& order, DType dtype);

/// Drops the storage's forms, but for those that are kept elsewhere, which it marks. Tells whether there are any.
bool outdate_prepared(const Storage& storage);
/// For a storage that ends, or whose writes can no longer be seen.
void forget_prepared(const Storage& storage);
/// Drops all forms that are kept nowhere else.
void drop_prepared_weights();

}  // namespace ebb::detail
