#pragma once

// More functions of each element. As in elementwise.hpp, operands broadcast and promote.

#include <ebb/tensor/elementwise.hpp>

namespace ebb {

/// These give f32 for integers.
Tensor sin(const Tensor& input);
Tensor cos(const Tensor& input);
Tensor tan(const Tensor& input);
Tensor asin(const Tensor& input);
Tensor acos(const Tensor& input);
Tensor atan(const Tensor& input);
Tensor sinh(const Tensor& input);
Tensor cosh(const Tensor& input);
Tensor asinh(const Tensor& input);
Tensor acosh(const Tensor& input);
Tensor atanh(const Tensor& input);
Tensor erf(const Tensor& input);
Tensor erfc(const Tensor& input);
Tensor log1p(const Tensor& input);
Tensor expm1(const Tensor& input);
Tensor log2(const Tensor& input);
Tensor log10(const Tensor& input);
Tensor lgamma(const Tensor& input);
Tensor rsqrt(const Tensor& input);
Tensor atan2(const Operand& input, const Operand& other);

/// These keep the dtype, and have a gradient of zero. round() takes halves to the even number.
Tensor floor(const Tensor& input);
Tensor ceil(const Tensor& input);
Tensor trunc(const Tensor& input);
Tensor round(const Tensor& input);

/// NaN wins. Where the two are equal, they share the gradient.
Tensor minimum(const Operand& input, const Operand& other);
Tensor maximum(const Operand& input, const Operand& other);
/// Either bound may be `{}`. At a bound, `input` takes the gradient.
Tensor clamp(const Tensor& input, const std::optional<Operand>& min, const std::optional<Operand>& max = {});

/// `input + tensor1 * tensor2`, in one pass.
Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2);

/// Division that rounds down, its remainder (with the sign of `other`), and C's remainder (with the sign of `input`).
/// An integer divisor of 0 is an error; in a tensor on the GPU, it gives 0.
Tensor floor_divide(const Operand& input, const Operand& other);
Tensor remainder(const Operand& input, const Operand& other);
Tensor fmod(const Operand& input, const Operand& other);

}  // namespace ebb
