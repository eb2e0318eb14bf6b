#pragma once

// Picking elements by position. Indices are i32 or i64, from 0 up; they may repeat.

#include <ebb/tensor/tensor.hpp>

namespace ebb {

/// Along dim 1, result[i][j] = input[i][index[i][j]]. The result has the shape of `index`.
Tensor gather(const Tensor& input, int64_t dim, const Tensor& index);

/// The slices of `input` along `dim` that the vector `index` lists.
Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index);

}  // namespace ebb
