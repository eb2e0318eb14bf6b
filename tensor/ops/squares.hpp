#pragma once

// Squares leave a dtype's range long before the norm or the variance that is made of them.

#include <ebb/tensor/reduction.hpp>

namespace ebb::detail {

/// For each part of f32 or f64 `values` along `dims`, a power of two to divide it by, so that the squares of its large
/// elements can be added up in its dtype. That is 1 for all ordinary values. It keeps the dimensions, and no gradient.
Tensor safe_unit(const Tensor& values, const Dims& dims = {});

/// Of floating-point values along some dimensions. The results are in widest_float(), and differentiable.
class SumOfSquares {
 public:
  explicit SumOfSquares(const Tensor& values, const Dims& dims = {}, const ReduceOptions& options = {});

  /// The sum, divided by `divisor`.
  Tensor over(double divisor) const;
  /// The square root of that, with a gradient of 0 at 0.
  Tensor root_over(double divisor) const;

 private:
  Tensor quotient(double divisor) const;

  Tensor sum_;
  Tensor unit_;  // that the values were divided by, if the device has nothing wider
};

/// The mean of the squares of all floating-point `values`, in their dtype.
Tensor mean_square(const Tensor& values);

/// The p-th root, with a gradient of 0 at 0, as PyTorch's norms have.
Tensor root(const Tensor& value, double p);

}  // namespace ebb::detail
