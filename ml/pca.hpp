#pragma once

#include <ebb/ml/estimator.hpp>

namespace ebb::ml {

/// How PCA finds its components.
enum class SvdSolver : uint8_t {
  /// covariance_eigh for up to 1,000 features and ten times as many samples; else full for up to 500 of both, or
  /// for 80% of all components; else randomized.
  automatic,
  /// The SVD of the centred samples.
  full,
  /// The eigenvectors of their covariance. It is the fastest for many samples, but loses the variances below the
  /// dtype's epsilon times the largest.
  covariance_eigh,
  /// An approximation by linalg::randomized_svd().
  randomized,
};

/// For PCA.
struct PCAOptions {
  /// Has transform() give each component a variance of 1.
  bool whiten = false;
  SvdSolver svd_solver = SvdSolver::automatic;
  /// For `randomized`. Defaults to 7 for under a tenth of all components, and else 4.
  std::optional<int64_t> iterated_power{};
  int64_t n_oversamples = 10;
  /// By default it draws from the stream that manual_seed() sets.
  std::optional<uint64_t> random_state{};
};

/// Principal component analysis. Each component's largest entry is positive.
class PCA : public Estimator {
 public:
  /// Without a number, it keeps as many components as there are features, or samples if those are fewer.
  explicit PCA(std::optional<int64_t> n_components = {}, const PCAOptions& options = {});
  /// Keeps the fewest that explain more than this share of the variance. The solver cannot be `randomized`.
  template <std::floating_point T>
  explicit PCA(T share, const PCAOptions& options = {}) : PCA(std::nullopt, options) {
    aim_at(share);
  }

  /// Finds the components of the rows of X.
  PCA& fit(const Tensor& X);
  /// [samples, components]
  [[nodiscard]] Tensor transform(const Tensor& X) const;
  Tensor fit_transform(const Tensor& X) { return fit(X).transform(X); }
  /// Back to [samples, features].
  [[nodiscard]] Tensor inverse_transform(const Tensor& X) const;

  /// [components, features]
  [[nodiscard]] Tensor components() const { return fitted("components"); }
  [[nodiscard]] Tensor mean() const { return fitted("mean"); }
  /// [components], in descending order.
  [[nodiscard]] Tensor explained_variance() const { return fitted("explained_variance"); }
  [[nodiscard]] Tensor explained_variance_ratio() const { return fitted("explained_variance_ratio"); }
  [[nodiscard]] Tensor singular_values() const { return fitted("singular_values"); }

 private:
  void aim_at(double share);
  [[nodiscard]] Tensor scales() const;

  static const std::array<Field, 6> kFields;
  std::optional<int64_t> n_components_;
  std::optional<double> share_;
  PCAOptions options_;
};

}  // namespace ebb::ml
