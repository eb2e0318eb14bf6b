#pragma once

// The steps of k-means. Samples are contiguous and lie around the origin, so that |x|² - 2 x·c + |c|² cancels little.

#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

/// i64 [samples]
Tensor nearest_centres(const Tensor& x, const Tensor& centres);

/// Greedy k-means++. `lengths` are the samples' squared_lengths().
Tensor draw_centres(const Tensor& x, const Tensor& lengths, int64_t count);

struct Clustering {
  Tensor centres, labels;
  double inertia;
  int64_t iterations;
};

Clustering run_lloyd(const Tensor& x, Tensor centres, int64_t max_iterations, double least_move);

}  // namespace ebb::detail
