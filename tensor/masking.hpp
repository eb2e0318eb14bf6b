#pragma once

// Picking elements by a bool mask.

#include <ebb/tensor/tensor.hpp>

namespace ebb {

/// `input` with `value` where `mask`, which broadcasts, holds.
[[nodiscard]] Tensor masked_fill(const Tensor& input, const Tensor& mask, Scalar value);

// The size of these two results depends on values, so they wait for the GPU.

/// The elements where `mask` holds, as a vector in row-major order. The two broadcast.
[[nodiscard]] Tensor masked_select(const Tensor& input, const Tensor& mask);
/// The i64 coordinates [count, input.dim()] of the elements that are not 0, in row-major order.
[[nodiscard]] Tensor nonzero(const Tensor& input);

/// The last two dimensions with zeros above, or below, a diagonal. Diagonal 1 is the first above the main one.
[[nodiscard]] Tensor tril(const Tensor& input, int64_t diagonal = 0);
[[nodiscard]] Tensor triu(const Tensor& input, int64_t diagonal = 0);

}  // namespace ebb
