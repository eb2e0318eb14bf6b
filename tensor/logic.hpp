#pragma once

// Truth values and bits.

#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb {

/// On the bits of integers, or on bool tensors.
Tensor operator~(const Tensor& input);
Tensor operator&(const Operand& a, const Operand& b);
Tensor operator|(const Operand& a, const Operand& b);
Tensor operator^(const Operand& a, const Operand& b);
Tensor bitwise_left_shift(const Operand& input, const Operand& other);
/// Keeps the sign.
Tensor bitwise_right_shift(const Operand& input, const Operand& other);

/// These take any dtype, in which all but 0 is true, and give bool.
Tensor logical_not(const Tensor& input);
Tensor logical_and(const Tensor& input, const Tensor& other);
Tensor logical_or(const Tensor& input, const Tensor& other);
Tensor logical_xor(const Tensor& input, const Tensor& other);
/// Over `dims`, which default to all dimensions.
Tensor any(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor all(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});

/// bool, for each element.
Tensor isnan(const Tensor& input);
Tensor isinf(const Tensor& input);
Tensor isfinite(const Tensor& input);

/// Whether the shapes and all elements are equal.
bool equal(const Tensor& input, const Tensor& other);

/// For allclose().
struct CloseOptions {
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = false;
};

/// Whether |input - other| <= atol + rtol |other| everywhere. The operands broadcast.
bool allclose(const Tensor& input, const Tensor& other, const CloseOptions& options = {});

}  // namespace ebb
