#pragma once

#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

inline void check_probability(std::string_view op, double p) {
  check(p >= 0 && p <= 1, op, "the dropout probability must be in [0, 1], got ", p);
}

/// An undefined tensor passes.
inline void check_shape_of(std::string_view op, const char* role, const Tensor& tensor, const Shape& shape) {
  if (tensor.defined())
    check(tensor.shape() == shape, op, "the ", role, " must have shape ", shape, ", got ", tensor.shape());
}

/// A normalization's optional operand has its input's dtype, or is f32 beside a half.
inline void check_norm_operand(std::string_view op, const char* role, const Tensor& operand, const Shape& shape,
                               const Tensor& input) {
  if (operand.defined() && operand.shape() != shape)
    fail(op, "an input of shape ", input.shape(), " does not fit a ", role, " of shape ", operand.shape());
  if (operand.defined() && operand.dtype() != widened(input.dtype()))
    check_same_dtype(op, input.dtype(), operand.dtype());
}

}  // namespace ebb::detail
