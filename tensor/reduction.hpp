#pragma once

// Reductions over `dims`, which default to all dimensions. NaN counts as both the largest and the smallest value.

#include <ebb/tensor/tensor.hpp>

namespace ebb {

/// For the reductions.
struct ReduceOptions {
  /// Keeps the reduced dimensions, with size 1.
  bool keepdim = false;
};

/// Integers and bool sum to i64. Floating-point sums stay accurate at any length.
[[nodiscard]] Tensor sum(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});
[[nodiscard]] Tensor mean(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});
/// The sum of all absolute values, as in BLAS.
[[nodiscard]] Tensor asum(const Tensor& input);

/// The extreme values. Ties share the gradient evenly.
[[nodiscard]] Tensor amax(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});
[[nodiscard]] Tensor amin(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});

/// The i64 position of the first extreme value, counted through `dims` in row-major order.
[[nodiscard]] Tensor argmax(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});
[[nodiscard]] Tensor argmin(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});

/// Chosen elements, and their i64 positions along the dimension.
struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

/// The extreme of all elements.
[[nodiscard]] Tensor max(const Tensor& input);
[[nodiscard]] Tensor min(const Tensor& input);
/// The first extreme along one dimension, which takes the whole gradient.
[[nodiscard]] ValuesAndIndices max(const Tensor& input, int64_t dim, const ReduceOptions& options = {});
[[nodiscard]] ValuesAndIndices min(const Tensor& input, int64_t dim, const ReduceOptions& options = {});
/// These would pass for a dimension, and not clamp.
void max(const Tensor& input, std::floating_point auto bound) = delete;
void min(const Tensor& input, std::floating_point auto bound) = delete;

}  // namespace ebb
