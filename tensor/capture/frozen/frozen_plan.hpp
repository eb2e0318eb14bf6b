#pragma once

#include <ebb/tensor/bundle.hpp>
#include <ebb/tensor/capture/frozen/result_pool.hpp>
#include <ebb/tensor/capture/program.hpp>

namespace ebb::detail::planning {

/// What a recording has used and does not own. A replay would touch freed memory if one of these were gone.
struct Surroundings {
  struct Memory {
    std::weak_ptr<Storage> alive;
    const Storage* storage;
    uint32_t generation;
  };

  bool are_intact() const;

  std::vector<Memory> storages;
  std::vector<std::weak_ptr<TensorImpl>> variables;
};

/// Where a replay takes a tensor from, or puts one.
struct Port {
  size_t buffer = kAbsent;  // for an undefined tensor
  /// The variable whose gradient it is. Otherwise it is the function's argument or result number `index`.
  TensorImpl* variable = nullptr;
  size_t index = 0;
  Array geometry{};
  std::shared_ptr<ResultPool> pool{};
  std::shared_ptr<GradSlot> dead_end{};
  Tensor external{};  // a gradient that the step takes from outside, in place of a buffer
};

struct Recording {
  Tape tape;
  Surroundings surroundings;
  std::vector<Port> inputs, outputs;
  std::vector<int64_t> result_numbers;
};

/// Connects a program to the tensors around it, for as long as those live.
class FrozenPlan {
 public:
  explicit FrozenPlan(Recording recording);

  /// False if a written tensor overlapped another. The recording then holds for those overlaps alone.
  bool was_free_of_aliases() const { return was_free_of_aliases_; }
  bool is_obsolete() const { return !surroundings_.are_intact(); }
  /// Given arguments like the recording's.
  bool applies() const;
  /// False if a tensor that is written overlaps another. The passes have taken them all to be apart.
  bool accepts(const Bundle& arguments);
  /// After accepts().
  void replay(const Bundle& arguments, Bundle& results, Arenas& arenas);

  size_t length() const { return length_; }
  std::string describe() const { return program_.describe(); }

 private:
  struct Region {
    Access access() const { return is_written ? Access::write : Access::read; }

    Extent extent;
    bool is_written;
    Storage* storage;
  };

  FrozenPlan(Recording& recording, const std::vector<Uses>& uses);
  static std::vector<Region> external_regions(const Tape& tape, const std::vector<Uses>& uses);
  /// Whether one that is written overlaps another.
  static bool writes_overlap(std::vector<Region> regions);
  bool collides(size_t input) const;

  size_t length_;
  Surroundings surroundings_;
  std::vector<Port> inputs_, outputs_;
  std::vector<int64_t> result_numbers_;
  std::vector<Region> externals_;
  bool was_free_of_aliases_ = true;
  std::vector<Region> given_;  // for each input, as last checked
  Tensors held_;               // the inputs and outputs, during a replay
  Program program_;
};

}  // namespace ebb::detail::planning
