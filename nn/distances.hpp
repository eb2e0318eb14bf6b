#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::nn {

/// For normalize().
struct NormalizeOptions {
  double p = 2;
  int64_t dim = 1;
  double eps = 1e-12;
};

/// Divides each line along `dim` by its p-norm, or by eps if that is more.
[[nodiscard]] Tensor normalize(const Tensor& input, const NormalizeOptions& options = {});

/// For cosine_similarity().
struct CosineSimilarityOptions {
  int64_t dim = 1;
  double eps = 1e-8;
};

/// The cosine of the angle between the lines along `dim`. The operands broadcast.
[[nodiscard]] Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, const CosineSimilarityOptions& options = {});

/// For pairwise_distance().
struct PairwiseDistanceOptions {
  double p = 2;
  double eps = 1e-6;
  bool keepdim = false;
};

/// The p-norm of x1 - x2 + eps along the last dimension.
[[nodiscard]] Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, const PairwiseDistanceOptions& options = {});

}  // namespace ebb::nn

namespace ebb {

/// The distances [..., m, n] between all rows of [..., m, features] and [..., n, features], in the p-norm. With p = 2
/// and more than 25 rows they come from a product, so those far below the spread of the rows lose digits.
[[nodiscard]] Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2);

}  // namespace ebb
