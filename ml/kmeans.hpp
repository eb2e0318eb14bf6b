#pragma once

#include <ebb/ml/estimator.hpp>

namespace ebb::ml {

/// For KMeans.
struct KMeansOptions {
  /// The first centres, as [clusters, features]. By default greedy k-means++ draws them.
  Tensor init{};
  /// How many runs to keep the best of, without an `init`.
  int64_t n_init = 1;
  int64_t max_iter = 300;
  /// A run ends once the centres' squared moves add up to at most this times the features' mean variance.
  double tol = 1e-4;
  /// By default it draws from the stream that manual_seed() sets.
  std::optional<uint64_t> random_state{};
};

/// Lloyd's algorithm. A cluster that runs empty takes over the sample that is farthest from its centre. With fewer
/// distinct samples than clusters, some stay empty.
class KMeans : public Estimator {
 public:
  explicit KMeans(int64_t n_clusters = 8, KMeansOptions options = {});

  /// Finds the centres of the rows of X.
  KMeans& fit(const Tensor& X);
  /// i64 [samples]: the nearest centre.
  [[nodiscard]] Tensor predict(const Tensor& X) const;
  Tensor fit_predict(const Tensor& X) { return fit(X).labels().clone(); }
  /// [samples, clusters]: the distance to each centre.
  [[nodiscard]] Tensor transform(const Tensor& X) const;
  Tensor fit_transform(const Tensor& X) { return fit(X).transform(X); }

  /// [clusters, features]
  [[nodiscard]] Tensor cluster_centers() const { return fitted("cluster_centers"); }
  /// Of the samples that were fitted.
  [[nodiscard]] Tensor labels() const { return fitted("labels"); }
  /// The sum of their squared distances to their centres.
  double inertia() const { return fitted("inertia").item<double>(); }
  /// Of the best run.
  int64_t n_iter() const { return fitted("n_iter").item<int64_t>(); }

 private:
  static const std::array<Field, 4> kFields;
  int64_t n_clusters_;
  KMeansOptions options_;
};

}  // namespace ebb::ml
