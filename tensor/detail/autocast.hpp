#pragma once

// How operations follow an Autocast scope. Outside one, these change nothing.

#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

/// The dtype in which a product or convolution takes an operand of `dtype`.
DType lowered(DType dtype);
/// An operand, which may be undefined, as a product or convolution takes it.
Tensor lowered(const Tensor& operand);
/// An operand, which may be undefined, as an operation that needs the range of f32 takes it.
Tensor raised(const Tensor& operand);

/// Checks that two operands of a product or convolution have one dtype, once lowered.
void check_same_lowered_dtype(std::string_view op, const Tensor& a, const Tensor& b);

}  // namespace ebb::detail
