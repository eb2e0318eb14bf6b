#pragma once

#include <ebb/ml/distances.hpp>
#include <ebb/ml/estimator.hpp>

namespace ebb::ml {

/// For DBSCAN.
struct DBSCANOptions {
  /// Samples at this distance or nearer are neighbours.
  double eps = 0.5;
  /// A core sample has this many neighbours, itself among them.
  int64_t min_samples = 5;
  /// euclidean or manhattan.
  Metric metric = Metric::euclidean;
};

/// Clusters of any shape: core samples that are neighbours, and their other neighbours. It keeps no lists of
/// neighbours, so its memory does not depend on `eps`.
class DBSCAN : public Estimator {
 public:
  explicit DBSCAN(const DBSCANOptions& options = {});

  /// Clusters the rows of X.
  DBSCAN& fit(const Tensor& X);
  Tensor fit_predict(const Tensor& X) { return fit(X).labels().clone(); }

  /// i64 [samples], with -1 for noise. Clusters are numbered by their first core sample.
  [[nodiscard]] Tensor labels() const { return fitted("labels"); }
  /// i64, in ascending order.
  [[nodiscard]] Tensor core_sample_indices() const { return fitted("core_sample_indices"); }

 private:
  static const std::array<Field, 2> kFields;
  DBSCANOptions options_;
};

}  // namespace ebb::ml
