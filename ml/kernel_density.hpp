#pragma once

#include <ebb/ml/estimator.hpp>
#include <variant>

namespace ebb::detail {
class KdTree;
}

namespace ebb::ml {

/// Saved models hold these by their number.
enum class DensityKernel : uint8_t { gaussian, tophat, epanechnikov, exponential, linear, cosine };

/// For n samples of d features, n^(-1 / (d + 4)) and (n (d + 2) / 4)^(-1 / (d + 4)). As in scikit-learn, they take the
/// features to have a variance of 1, which a StandardScaler sees to.
enum class BandwidthRule : uint8_t { scott, silverman };

/// For KernelDensity.
struct KernelDensityOptions {
  std::variant<double, BandwidthRule> bandwidth = 1.0;
  DensityKernel kernel = DensityKernel::gaussian;
};

/// Estimates a density as the mean of a kernel around each sample. It leaves out only terms that rounding would.
class KernelDensity : public Estimator {
 public:
  explicit KernelDensity(const KernelDensityOptions& options = {});

  /// Keeps the rows of X.
  KernelDensity& fit(const Tensor& X);
  /// [queries]: the logarithm of the density.
  [[nodiscard]] Tensor score_samples(const Tensor& X) const;
  /// Their sum.
  double score(const Tensor& X) const;

  /// As given, or as the rule has found it.
  double bandwidth() const { return fitted("bandwidth").item<double>(); }

 private:
  void adopt(StateDict state) override;

  static const std::array<Field, 3> kFields;
  KernelDensityOptions options_;
  std::shared_ptr<const detail::KdTree> tree_;
};

}  // namespace ebb::ml
