#pragma once

// The innermost loops of a matrix product.

#include <cstdint>

namespace ebb::detail::cpu {

/// How sums become results: alpha sum, plus the old result or beta addend.
template <class T>
struct Finish {
  T alpha = 1;
  bool accumulate = false;
  const T* addend = nullptr;
  int64_t addend_row_stride = 0;
  int64_t addend_column_stride = 0;
  T beta = 1;
};

/// Some rows of A times one panel of B. A[i][k] is a[a_rows[i] + a_depth[k]]. The rows of B, C and the addend are
/// contiguous, and at least one vector wide: the last vector overlaps the one before, so that none needs a mask.
template <class T>
struct Strip {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const T* a;
  const int64_t* a_rows;
  const int64_t* a_depth;
  bool steps_are_adjacent;  // within each whole four of a_depth
  const T* b;
  int64_t b_stride;
  T* c;
  const int64_t* c_rows;
  Finish<T> finish;
};

template <class T>
struct TileKernels {
  int64_t lanes;
  /// The width of the widest panel.
  int64_t max_vectors;
  void (*strip)(const Strip<T>& strip);
  /// Finishes rows of sums that are `stride` apart into a C of fewer columns than a vector has lanes.
  void (*store_narrow)(const Strip<T>& strip, const T* sums, int64_t stride);
  /// y = A x for contiguous x and y. Along `stride` lie A's contiguous rows, or its contiguous columns.
  void (*dot_rows)(const T* a, int64_t stride, int64_t rows, const T* x, int64_t depth, T* y);
  void (*add_columns)(const T* a, int64_t stride, int64_t rows, const T* x, int64_t depth, T* y);
};

/// For float, double, int32_t and int64_t.
template <class T>
const TileKernels<T>& tile_kernels();

}  // namespace ebb::detail::cpu
