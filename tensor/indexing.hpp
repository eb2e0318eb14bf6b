#pragma once

// Picking elements by position. Indices are i32 or i64, from 0 up; they may repeat.

#include <ebb/tensor/elementwise.hpp>

namespace ebb {

/// Along dim 1, result[i][j] = input[i][index[i][j]]. The result has the shape of `index`.
[[nodiscard]] Tensor gather(const Tensor& input, int64_t dim, const Tensor& index);

/// The slices of `input` along `dim` that the vector `index` lists.
[[nodiscard]] Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index);

/// A copy of `input` in which, along dim 1, result[i][index[i][j]] = src[i][j]. `src` may be a number. Where an index
/// repeats, the last wins; on a GPU, outside the deterministic mode, any may.
[[nodiscard]] Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src);
/// The same with +=.
[[nodiscard]] Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Operand& src);

/// How scatter_reduce() combines the values for one element.
enum class ScatterReduction : uint8_t { sum, prod, mean, amax, amin };

/// For scatter_reduce().
struct ScatterReduceOptions {
  /// If not, an element of `input` counts only where nothing is sent.
  bool include_self = true;
};

/// scatter_add() with any reduction. The mean of integers rounds down, and tied extremes share the gradient.
[[nodiscard]] Tensor scatter_reduce(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src,
                                    ScatterReduction reduce, const ScatterReduceOptions& options = {});

/// A copy of `input` with alpha times slice i of `source` added to slice index[i].
[[nodiscard]] Tensor index_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source,
                               const IndexAddOptions& options = {});
/// The same with = in place of +=.
[[nodiscard]] Tensor index_copy(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& source);
/// A copy of `input` with `value` in the listed slices. Here a negative index counts from the end.
[[nodiscard]] Tensor index_fill(const Tensor& input, int64_t dim, const Tensor& index, Scalar value);

}  // namespace ebb
