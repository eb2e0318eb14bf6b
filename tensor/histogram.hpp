#pragma once

// Counting. Only the weights have a gradient. These read values, so they wait for the GPU.

#include <ebb/tensor/tensor.hpp>
#include <utility>

namespace ebb {

/// For histogram().
struct HistogramOptions {
  /// What a number of bins divides. Defaults to the input's extremes.
  std::optional<std::pair<double, double>> range{};
  /// What each element counts as.
  Tensor weight{};
  /// Scales the result so that its integral is 1.
  bool density = false;
};

/// In the input's dtype if that is f32 or f64. Halves give f32, and integers f64. Given edges may widen it.
struct Histogram {
  Tensor hist;
  Tensor bin_edges;
};

/// Counts all elements in equal bins. A bin includes its left edge, and the last one its right edge too.
/// Elements outside the bins, and NaN, are left out. With NaN or an infinity, it needs a range.
[[nodiscard]] Histogram histogram(const Tensor& input, int64_t bins, const HistogramOptions& options = {});
/// The same between ascending edges.
[[nodiscard]] Histogram histogram(const Tensor& input, const Tensor& bins, const HistogramOptions& options = {});

/// For bincount().
struct BincountOptions {
  Tensor weights{};
  int64_t minlength = 0;
};

/// How often each of 0, 1, 2, ... occurs in a vector of integers, as i64, or the sum of its weights.
[[nodiscard]] Tensor bincount(const Tensor& input, const BincountOptions& options = {});

}  // namespace ebb
