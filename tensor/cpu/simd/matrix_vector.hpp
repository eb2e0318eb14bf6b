#pragma once

#include <ebb/tensor/dtype.hpp>

namespace ebb::detail::cpu {

/// y += A x for contiguous x and y. Along `stride` lie A's contiguous rows, or its contiguous columns.
template <class T>
struct MatrixVectorKernels {
  void (*dot_rows)(const void* a, int64_t stride, int64_t rows, const T* x, int64_t depth, T* y);
  void (*add_columns)(const void* a, int64_t stride, int64_t rows, const T* x, int64_t depth, T* y);
};

/// The matrix holds T, or else halves for float, or bytes for int32_t.
template <class T>
MatrixVectorKernels<T> matrix_vector_kernels(DType matrix);

}  // namespace ebb::detail::cpu
