#pragma once

// Products of tiles in shared memory, for attention in f32. A block's threads form a square of 16 by 16. In a tile of
// scores, thread (y, x) has the rows y and y + 16, and the columns x and x + 16.

#include <cmath>
#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/cuda/kernels/pack.cuh>
#include <ebb/tensor/cuda/kernels/team.cuh>

namespace ebb::detail::cuda::tiles {

inline constexpr int kRows = 32;
inline constexpr int kHalf = kRows / 2;

using Four = Pack<float, 4>;
using Two = Pack<float, 2>;
using Scores = std::array<std::array<float, 2>, 2>;

__device__ inline int own_row(int which) { return static_cast<int>(threadIdx.x) / kHalf + which * kHalf; }
__device__ inline int own_column(int which) { return static_cast<int>(threadIdx.x) % kHalf + which * kHalf; }

/// Calls `f(i, j)` for each of the thread's scores.
template <class F>
__device__ void for_each_score(const F& f) {
  f(0, 0);
  f(0, 1);
  f(1, 0);
  f(1, 1);
}

/// Merges a value of each thread of a row. Every thread of the block must call this.
template <class Merge>
__device__ float over_row(float value, const Merge& merge) {
  EBB_UNROLL
  for (int distance = 1; distance < kHalf; distance *= 2) value = merge(value, shuffle(value, distance));
  return value;
}

/// One head of an operand [batch, heads, rows, columns].
struct Matrix {
  float* data;
  int64_t rows, row_stride;
  int columns;
};

struct Heads {
  static Heads of(const Array& array) {
    return {{array.as<float>(), array.shape[2], array.strides[2], static_cast<int>(array.shape[3])},
            array.strides[0],
            array.strides[1]};
  }
  __device__ Matrix at(int64_t item, int64_t head) const {
    return {first.data + item * item_stride + head * head_stride, first.rows, first.row_stride, first.columns};
  }

  Matrix first;
  int64_t item_stride, head_stride;
};

/// kRows rows, padded with zeros. Four spare columns put neighbouring rows in different banks.
template <int kWidth>
struct alignas(sizeof(Four)) Tile {
  /// A thread's share of a tile on its way from memory.
  using Fetched = std::array<float, kRows * kWidth / kBlock>;

  static __device__ Fetched fetch(const Matrix& matrix, int64_t first_row) {
    Fetched fetched;
    EBB_UNROLL
    for (int i = 0; i < static_cast<int>(fetched.size()); ++i) {
      const int64_t row = first_row + position(i) / kWidth;
      const int column = position(i) % kWidth;
      fetched[i] = row < matrix.rows && column < matrix.columns ? matrix.data[row * matrix.row_stride + column] : 0;
    }
    return fetched;
  }

  __device__ void put(const Fetched& fetched) {
    EBB_UNROLL
    for (int i = 0; i < static_cast<int>(fetched.size()); ++i)
      values[position(i) / kWidth][position(i) % kWidth] = fetched[i];
  }

  template <class Lanes>
  __device__ Lanes at(int row, int column) const {
    return *reinterpret_cast<const Lanes*>(&values[row][column]);
  }

  static __device__ int position(int i) { return i * kBlock + static_cast<int>(threadIdx.x); }

  std::array<std::array<float, kWidth + 4>, kRows> values;
};

/// The thread's part of a bᵀ, where only the first `width` columns are not 0.
template <int kWidth>
__device__ Scores multiply_rows(const Tile<kWidth>& a, const Tile<kWidth>& b, int width) {
  Scores scores{};
  for (int k = 0; k < width; k += 4) {
    const std::array left{a.template at<Four>(own_row(0), k), a.template at<Four>(own_row(1), k)};
    const std::array right{b.template at<Four>(own_column(0), k), b.template at<Four>(own_column(1), k)};
    EBB_UNROLL
    for (int lane = 0; lane < 4; ++lane)
      for_each_score(
          [&](int i, int j) { scores[i][j] = std::fma(left[i].lanes[lane], right[j].lanes[lane], scores[i][j]); });
  }
  return scores;
}

/// The thread's part of a result of kRows by kWidth: two neighbours out of every 32 columns of its rows.
template <int kWidth>
struct Accumulator {
  static constexpr int kPairs = kWidth / kRows;

  /// Adds scores times `values`. The scores pass through `exchange`, in which a warp reads only rows of its own.
  __device__ void add(const Scores& scores, const Tile<kWidth>& values, Tile<kRows>& exchange) {
    __syncwarp();
    for_each_score([&](int i, int j) { exchange.values[own_row(i)][own_column(j)] = scores[i][j]; });
    __syncwarp();
    for (int k = 0; k < kRows; k += 4) {
      const std::array weights{exchange.at<Four>(own_row(0), k), exchange.at<Four>(own_row(1), k)};
      EBB_UNROLL
      for (int lane = 0; lane < 4; ++lane) {
        EBB_UNROLL
        for (int pair = 0; pair < kPairs; ++pair) {
          const auto two = values.template at<Two>(k + lane, column_of(pair));
          for_each_score([&](int i, int j) {
            sums[pair][i][j] = std::fma(weights[i].lanes[lane], two.lanes[j], sums[pair][i][j]);
          });
        }
      }
    }
  }

  __device__ void scale(const std::array<float, 2>& factors) {
    EBB_UNROLL
    for (Scores& pair : sums) for_each_score([&](int i, int j) { pair[i][j] *= factors[i]; });
  }

  __device__ void store(const Matrix& result, int64_t first_row) const {
    EBB_UNROLL
    for (int pair = 0; pair < kPairs; ++pair) {
      for_each_score([&](int i, int j) {
        const int64_t row = first_row + own_row(i);
        const int column = column_of(pair) + j;
        if (row < result.rows && column < result.columns)
          result.data[row * result.row_stride + column] = sums[pair][i][j];
      });
    }
  }

  static __device__ int column_of(int pair) { return pair * kRows + 2 * own_column(0); }

  std::array<Scores, kPairs> sums{};
};

}  // namespace ebb::detail::cuda::tiles
