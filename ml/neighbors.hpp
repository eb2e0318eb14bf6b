#pragma once

#include <ebb/ml/distances.hpp>
#include <ebb/ml/estimator.hpp>

namespace ebb::detail {
class KdTree;
}

namespace ebb::ml {

/// For NearestNeighbors.
struct NearestNeighborsOptions {
  /// euclidean or manhattan.
  Metric metric = Metric::euclidean;
};

/// From the nearest on. Ties come in any order.
struct Neighbors {
  Tensor distances;
  /// i64: the rows that fit() was given.
  Tensor indices;
};

/// Exact searches on a k-d tree. Past 15 features that is slow, and a Euclidean kneighbors() tries all pairs instead.
class NearestNeighbors : public Estimator {
 public:
  explicit NearestNeighbors(const NearestNeighborsOptions& options = {});

  /// Keeps the rows of X to search among.
  NearestNeighbors& fit(const Tensor& X);
  /// [queries, n_neighbors]. A fitted sample finds itself too.
  [[nodiscard]] Neighbors kneighbors(const Tensor& X, int64_t n_neighbors = 5) const;
  /// For each query, the vectors of those at `radius` or nearer.
  [[nodiscard]] std::vector<Neighbors> radius_neighbors(const Tensor& X, double radius) const;

 private:
  void adopt(StateDict state) override;

  static const std::array<Field, 2> kFields;
  NearestNeighborsOptions options_;
  std::shared_ptr<const detail::KdTree> tree_;
};

}  // namespace ebb::ml
