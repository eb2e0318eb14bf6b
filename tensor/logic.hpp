#pragma once

// Truth values and bits.

#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb {

/// On the bits of integers, or on bool tensors.
[[nodiscard]] Tensor operator~(const Tensor& input);
[[nodiscard]] Tensor operator&(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator|(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator^(const Operand& a, const Operand& b);
[[nodiscard]] Tensor bitwise_left_shift(const Operand& input, const Operand& other);
/// Keeps the sign.
[[nodiscard]] Tensor bitwise_right_shift(const Operand& input, const Operand& other);

/// These take any dtype, in which all but 0 is true, and give bool.
[[nodiscard]] Tensor logical_not(const Tensor& input);
[[nodiscard]] Tensor logical_and(const Tensor& input, const Tensor& other);
[[nodiscard]] Tensor logical_or(const Tensor& input, const Tensor& other);
[[nodiscard]] Tensor logical_xor(const Tensor& input, const Tensor& other);
/// Over `dims`, which default to all dimensions.
[[nodiscard]] Tensor any(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});
[[nodiscard]] Tensor all(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});

/// bool, for each element.
[[nodiscard]] Tensor isnan(const Tensor& input);
[[nodiscard]] Tensor isinf(const Tensor& input);
[[nodiscard]] Tensor isfinite(const Tensor& input);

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
