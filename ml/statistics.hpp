#pragma once

#include <ebb/tensor/elementwise.hpp>

namespace ebb::ml {

/// For covariance().
struct CovarianceOptions {
  /// The divisor is the number of samples less this.
  double correction = 1;
};

/// [features, features], of the columns of [samples, features].
[[nodiscard]] Tensor covariance(const Tensor& X, const CovarianceOptions& options = {});
/// Pearson's, of the columns. A constant one gives NaN.
[[nodiscard]] Tensor correlation(const Tensor& X);

// Densities at each element. These broadcast, run on any device and have gradients. A scale or a width of 0 or less
// gives NaN.

/// The Gaussian density.
[[nodiscard]] Tensor normal_pdf(const Tensor& x, const Operand& mean = 0, const Operand& stddev = 1);
/// Both ends count as inside.
[[nodiscard]] Tensor uniform_pdf(const Tensor& x, const Operand& low = 0, const Operand& high = 1);

}  // namespace ebb::ml
