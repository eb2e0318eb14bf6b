#pragma once

#include <ebb/tensor/tensor.hpp>
#include <string_view>

namespace ebb::detail {

/// An einsum equation, checked against its operands. A label is a letter's code, or -1, -2, ... for the dimensions of
/// an ellipsis from its end.
struct Equation {
  Equation(std::string_view text, const Tensors& operands);

  int64_t size_of(int64_t label) const { return sizes_[slot(label)]; }

  std::vector<IntList> inputs;
  IntList output;

 private:
  static size_t slot(int64_t label) { return static_cast<size_t>(label + kMaxRank); }
  void measure(size_t operand, const Shape& shape);
  void infer_output(int64_t ellipsis_rank);
  void check_output() const;

  static constexpr size_t kSlots = kMaxRank + 'z' + 1;
  std::array<int64_t, kSlots> sizes_{};
  std::array<int64_t, kSlots> uses_{};
};

}  // namespace ebb::detail
