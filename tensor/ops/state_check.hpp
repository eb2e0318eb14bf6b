#pragma once

#include <ebb/tensor/state_dict.hpp>
#include <set>

namespace ebb::detail {

/// Collects every way in which a state differs from what its owner needs.
class StateCheck {
 public:
  explicit StateCheck(const StateDict& state) : state_(state) {}

  bool has(const std::string& name) const;
  /// Each tells whether the tensor is as asked.
  bool expect(const std::string& name, const Shape& shape, bool may_be_complex = false);
  /// That `target` can take a copy of it.
  bool expect_like(const std::string& name, const Tensor& target) {
    return expect(name, target.shape(), is_complex(target.dtype()));
  }
  bool expect_number(const std::string& name, double low = 0, double high = kLargestCount);
  /// That a state with a kind_entry() is of this kind. Older ones have none.
  void expect_kind(std::string_view kind);
  void report(const std::string& name, const std::string& problem);
  /// With each tensor that was not asked for.
  StateProblems finish();

  static constexpr int64_t kLongestKind = 64;
  /// Counts go through a double.
  static constexpr double kLargestCount = 0x1p53;

 private:
  const StateDict& state_;
  std::set<std::string> expected_;
  StateProblems problems_;
};

/// Names the class that a state is of, where another could have the same tensors.
StateDict::value_type kind_entry(std::string_view kind);

/// Whether two tensors are the very same elements.
bool are_aliases(const Tensor& a, const Tensor& b);

/// `given`, in which each name of `own` that it lacks has the tensor of an alias, if one is there. A file stores tied
/// weights once.
StateDict with_aliases_filled(const StateDict& own, StateDict given);

/// Finds the tensors of `own` that are aliases, such as tied weights, and to which `given` has different values.
StateProblems conflicting_aliases(const StateDict& own, const StateDict& given);

/// Throws them all in one message, if there are any.
void refuse_problems(std::string_view context, const StateProblems& problems);

}  // namespace ebb::detail
