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
Tensor sum(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor mean(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});
/// The sum of all absolute values, as in BLAS.
Tensor asum(const Tensor& input);

/// The extreme values. Ties share the gradient evenly.
Tensor amax(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor amin(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});

/// The i64 position of the first extreme value, counted through `dims` in row-major order.
Tensor argmax(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor argmin(const Tensor& input, const Dims& dims = {}, const ReduceOptions& options = {});

/// Chosen elements, and their i64 positions along the dimension.
struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

/// The extreme of all elements.
Tensor max(const Tensor& input);
Tensor min(const Tensor& input);
/// The first extreme along one dimension, which takes the whole gradient.
ValuesAndIndices max(const Tensor& input, int64_t dim, const ReduceOptions& options = {});
ValuesAndIndices min(const Tensor& input, int64_t dim, const ReduceOptions& options = {});
/// These would pass for a dimension, and not clamp.
void max(const Tensor& input, std::floating_point auto bound) = delete;
void min(const Tensor& input, std::floating_point auto bound) = delete;

}  // namespace ebb
