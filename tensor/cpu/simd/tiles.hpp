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

/// The rows of B that come next. A tile asks for two cache lines of one row in each four of its steps, so that they
/// arrive while it multiplies. The tiles go across the rows, and then on down.
struct Lookahead {
  static constexpr int64_t kBytesEach = 128;

  /// Only asked for, never read, so the last tile may go past the end.
  uintptr_t address = 0;
  int64_t rows = 0, row_bytes = 0, stride = 0;
  int64_t offset = 0;  // of the next tile's lines within a row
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
  /// Where PairKernels::stores_bf16, the results go to these rows of bf16 if there are any, and C is only read.
  uint16_t* halves = nullptr;
  int64_t halves_stride = 0;
  Lookahead* ahead = nullptr;
};

template <class T>
struct TileKernels {
  int64_t lanes;
  /// The width of the widest panel.
  int64_t max_vectors;
  void (*strip)(const Strip<T>& strip);
  /// Finishes rows of sums, which are `stride` apart and readable up to a whole vector, into a C of any width.
  void (*finish_rows)(const Strip<T>& strip, const T* sums, int64_t stride);
};

/// For float, double, int32_t and int64_t.
template <class T>
const TileKernels<T>& tile_kernels();

/// Multiplies bf16 with sums in f32. Each float of A and B holds a pair that are neighbours in depth, and the strip's
/// depth counts those. The panels are those of float, and B's rows are readable up to a whole vector.
struct PairKernels {
  void (*strip)(const Strip<float>& strip) = nullptr;
  /// With AMX this is 16. Then the depth is a multiple of it, A is a matrix of contiguous rows, and those are readable
  /// up to a multiple of it.
  int64_t tile_side = 1;
  bool stores_bf16 = false;
};

/// Null if the processor has no such instructions.
const PairKernels* pair_kernels();
const PairKernels* amx_kernels();

}  // namespace ebb::detail::cpu
