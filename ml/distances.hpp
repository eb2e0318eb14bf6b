#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::ml {

/// How the distance between two samples is measured.
enum class Metric : uint8_t {
  euclidean,
  sqeuclidean,
  manhattan,
  chebyshev,
  /// The p-norm of the difference.
  minkowski,
  /// 1 less the cosine of the angle. A vector of zeros is at 1 from all others.
  cosine,
  /// The share of the features that differ.
  hamming,
};

/// For pairwise_distances().
struct PairwiseOptions {
  Metric metric = Metric::euclidean;
  double p = 2;
};

/// [m, n]: from each row of X to each of Y, which defaults to X.
/// The Euclidean ones come from products in f64, so they may be off by 1e-8 of the samples' spread. `minkowski` is
/// exact.
[[nodiscard]] Tensor pairwise_distances(const Tensor& X, const Tensor& Y = {}, const PairwiseOptions& options = {});

}  // namespace ebb::ml
