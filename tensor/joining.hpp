#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb {

/// Joins tensors along `dim`, in which alone they may differ. Dtypes promote.
[[nodiscard]] Tensor cat(const Tensors& tensors, int64_t dim = 0);

/// Joins tensors of one shape along a new dimension `dim`.
[[nodiscard]] Tensor stack(const Tensors& tensors, int64_t dim = 0);

}  // namespace ebb
