#pragma once

// How operations follow an Autocast scope. Outside one, these change nothing.

#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

/// The dtype in which a product or convolution takes an operand of `dtype`.
DType downcast(DType dtype);
/// An operand, which may be undefined, as a product or convolution takes it. It must not be written.
Tensor downcast(const Tensor& operand);
/// An operand, which may be undefined, as an operation that needs the range of f32 takes it.
Tensor upcast(const Tensor& operand);

/// Checks that two operands of a product or convolution have one dtype, once downcast.
void check_same_downcast_dtype(std::string_view op, const Tensor& a, const Tensor& b);

}  // namespace ebb::detail
