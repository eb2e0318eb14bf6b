#pragma once

#include <ebb/tensor/capture.hpp>
#include <ebb/tensor/capture/program.hpp>

namespace ebb::detail::planning {

/// What a recording took for granted about the world outside it.
struct Assumptions {
  struct OuterTensor {
    std::weak_ptr<TensorImpl> alive;
    const TensorImpl* tensor;
    const Storage* storage;
    bool requires_grad;
  };
  struct OuterHandle {
    std::weak_ptr<const Tensor*> alive;
    const Tensor* handle;
    const TensorImpl* tensor;  // null for an undefined one
  };
  struct Setting {
    std::weak_ptr<double> alive;
    const double* value;
    double expected;
  };

  /// False once something that was assumed is gone for good.
  bool are_possible() const;
  bool hold() const;

  std::vector<OuterHandle> handles;
  std::vector<OuterTensor> tensors;
  std::vector<std::weak_ptr<Storage>> storages;
  std::vector<Setting> settings;
};

/// Where a replay takes a tensor from, or puts one.
struct Port {
  size_t buffer = Ref::kAbsent;  // for an undefined tensor
  /// The variable whose gradient it is. Otherwise it is the function's argument or result number `index`.
  TensorImpl* variable = nullptr;
  size_t index = 0;
  std::shared_ptr<ResultPool> pool{};
  std::shared_ptr<GradSlot> dead_end{};
  Tensor external{};  // a gradient that the step takes from outside, in place of a buffer
};

struct Recording {
  Tape tape;
  Assumptions assumptions;
  std::vector<Port> inputs, outputs;
  std::vector<size_t> result_lengths;
};

/// Connects a program to the tensors around it, for as long as its recording's assumptions hold.
class Plan {
 public:
  explicit Plan(Recording recording);

  /// False if a written tensor overlapped another. The recording then holds for those overlaps alone.
  bool was_free_of_aliases() const { return was_free_of_aliases_; }
  bool is_obsolete() const { return !assumptions_.are_possible(); }
  /// Given arguments like the recording's.
  bool applies() const;
  /// False if a tensor that is written overlaps another. The passes have taken them all to be apart.
  bool accepts(const Bundle& arguments);
  /// After accepts().
  void replay(const Bundle& arguments, Bundle& results, Arenas& arenas);

  std::string describe() const { return program_.describe(); }

 private:
  struct Region {
    Extent extent;
    bool is_written;
    const Storage* storage;
  };

  Plan(Recording& recording, const std::vector<Uses>& uses);
  static std::vector<Region> external_regions(const Tape& tape, const std::vector<Uses>& uses);
  /// Whether one that is written overlaps another.
  static bool writes_overlap(std::vector<Region> regions);
  bool collides(size_t input) const;

  Assumptions assumptions_;
  std::vector<Port> inputs_, outputs_;
  std::vector<size_t> result_lengths_;
  std::vector<Region> externals_;
  bool was_free_of_aliases_ = true;
  std::vector<Region> given_;  // for each input, as last checked
  Tensors held_;               // the inputs and outputs, during a replay
  Program program_;
};

}  // namespace ebb::detail::planning
