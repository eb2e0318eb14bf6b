#pragma once

// The numbers in primitives that may change from call to call within one plan, such as an annealed factor.

#include <ebb/tensor/primitives/tape.hpp>

namespace ebb::detail::planning {

bool are_equal(const Primitive& a, const Primitive& b);
bool differ_only_in_numbers(const Primitive& a, const Primitive& b);

/// Turns the varying numbers of fills and maps into inputs. Such a step can then still be fused, or be part of a graph.
/// Any other primitive is put in place as a whole, through Step::renewal.
class NumberInputs {
 public:
  /// For each step, whether its numbers vary. No pass has run yet.
  NumberInputs(Tape& tape, const std::vector<bool>& varies);

  /// An external on the CPU, or kAbsent.
  size_t buffer() const { return buffer_; }
  /// Gives that buffer's address for one run.
  Address take_from(std::span<const Primitive> primitives);

 private:
  struct Number {
    size_t step;
    DType dtype;
  };

  size_t buffer_ = kAbsent;
  std::vector<Number> numbers_;
  std::vector<int64_t> cells_;  // each has one number at its start
};

}  // namespace ebb::detail::planning
