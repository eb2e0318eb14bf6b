#pragma once

// More functions of each element. As in elementwise.hpp, operands broadcast and promote.

#include <ebb/tensor/elementwise.hpp>

namespace ebb {

/// These give f32 for integers.
[[nodiscard]] Tensor sin(const Tensor& input);
[[nodiscard]] Tensor cos(const Tensor& input);
[[nodiscard]] Tensor tan(const Tensor& input);
[[nodiscard]] Tensor asin(const Tensor& input);
[[nodiscard]] Tensor acos(const Tensor& input);
[[nodiscard]] Tensor atan(const Tensor& input);
[[nodiscard]] Tensor sinh(const Tensor& input);
[[nodiscard]] Tensor cosh(const Tensor& input);
[[nodiscard]] Tensor asinh(const Tensor& input);
[[nodiscard]] Tensor acosh(const Tensor& input);
[[nodiscard]] Tensor atanh(const Tensor& input);
[[nodiscard]] Tensor erf(const Tensor& input);
[[nodiscard]] Tensor erfc(const Tensor& input);
[[nodiscard]] Tensor log1p(const Tensor& input);
[[nodiscard]] Tensor expm1(const Tensor& input);
[[nodiscard]] Tensor log2(const Tensor& input);
[[nodiscard]] Tensor log10(const Tensor& input);
[[nodiscard]] Tensor lgamma(const Tensor& input);
[[nodiscard]] Tensor rsqrt(const Tensor& input);
[[nodiscard]] Tensor atan2(const Operand& input, const Operand& other);

/// These keep the dtype, and have a gradient of zero. round() takes halves to the even number.
[[nodiscard]] Tensor floor(const Tensor& input);
[[nodiscard]] Tensor ceil(const Tensor& input);
[[nodiscard]] Tensor trunc(const Tensor& input);
[[nodiscard]] Tensor round(const Tensor& input);

/// NaN wins. Where the two are equal, they share the gradient.
[[nodiscard]] Tensor minimum(const Operand& input, const Operand& other);
[[nodiscard]] Tensor maximum(const Operand& input, const Operand& other);
/// Either bound may be `{}`. At a bound, `input` takes the gradient. A NaN passes none on.
[[nodiscard]] Tensor clamp(const Tensor& input, const std::optional<Operand>& min,
                           const std::optional<Operand>& max = {});

/// `input + tensor1 * tensor2`, in one pass.
[[nodiscard]] Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2);

/// `input + weight * (end - input)`, which gives exactly `end` for a weight of 1.
[[nodiscard]] Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight);

/// For nan_to_num().
struct NanToNumOptions {
  double nan = 0;
  /// These default to the ends of the dtype's range.
  std::optional<double> posinf{};
  std::optional<double> neginf{};
};

/// Replaces NaN and the infinities.
[[nodiscard]] Tensor nan_to_num(const Tensor& input, const NanToNumOptions& options = {});

/// Division that rounds down, its remainder (with the sign of `other`), and C's remainder (with the sign of `input`).
/// An integer divisor of 0 is an error. Checking a tensor of them waits for the GPU.
[[nodiscard]] Tensor floor_divide(const Operand& input, const Operand& other);
[[nodiscard]] Tensor remainder(const Operand& input, const Operand& other);
[[nodiscard]] Tensor fmod(const Operand& input, const Operand& other);

}  // namespace ebb
