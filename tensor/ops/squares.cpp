#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/ops/squares.hpp>

namespace ebb::detail {

Tensor safe_unit(const Tensor& values, const Dims& dims) {
  const Tensor x = values.detach();
  if (x.numel() == 0) return sum(x, dims, {.keepdim = true}) + 1;
  const int safe_exponent = x.dtype() == DType::f64 ? 400 : 30;
  const Tensor exponent = floor(log2(maximum(amax(x, dims, {.keepdim = true}), -amin(x, dims, {.keepdim = true}))));
  const Tensor excess = exponent - minimum(maximum(exponent, -safe_exponent), safe_exponent);
  return pow(2, where(isfinite(excess), excess, 0));
}

SumOfSquares::SumOfSquares(const Tensor& values, const Dims& dims, const ReduceOptions& options) {
  const DType wide = widest_float(values.device());
  if (widened(values.dtype()) != wide) {
    sum_ = add_squares(values, dims, options.keepdim);
    return;
  }
  const Tensor widest = values.to(wide);
  const Tensor unit = safe_unit(widest, dims);
  sum_ = add_squares(widest / unit, dims, options.keepdim);
  unit_ = unit.reshape(sum_.shape());
}

Tensor SumOfSquares::quotient(double divisor) const { return divisor == 1 ? sum_ : sum_ / divisor; }

Tensor SumOfSquares::over(double divisor) const {
  return unit_.defined() ? quotient(divisor) * unit_ * unit_ : quotient(divisor);
}

Tensor SumOfSquares::root_over(double divisor) const {
  return unit_.defined() ? root(quotient(divisor), 2) * unit_ : root(quotient(divisor), 2);
}

Tensor mean_square(const Tensor& values) {
  if (values.dtype() != DType::f64) return average_squares(values);
  return SumOfSquares(values).over(static_cast<double>(values.numel()));
}

Tensor root(const Tensor& value, double p) {
  if (!is_recorded({value})) return pow(value, 1 / p);
  const Tensor is_zero = value == 0;
  return where(is_zero, 0, pow(where(is_zero, 1, value), 1 / p));
}

}  // namespace ebb::detail
