#pragma once

#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/cpu/gemm/product.hpp>
#include <ebb/tensor/cpu/simd/blocks.hpp>

namespace ebb::detail::cpu {

/// Computes pieces of a product with very few columns as matrix-vector products, which read A in memory order and
/// fill the lanes that a tile would leave empty. It has the interface of TileMultiplier.
template <class T>
class VectorMultiplier {
 public:
  /// Whether this is the faster way to multiply a [rows, depth] matrix with these strides by `columns` vectors.
  static bool suits(int64_t rows, int64_t depth, int64_t row_stride, int64_t depth_stride, int64_t columns) {
    const int64_t lanes = tile_kernels<T>().lanes;
    if (depth_stride == 1) return depth >= 2 * lanes && columns <= std::max<int64_t>(lanes / 2, 1);
    return row_stride == 1 && rows >= lanes && columns == 1;
  }

  static bool suits(const Product<T>& p) {
    return p.a_rows.depth() == 1 && p.a_depth.depth() == 1 && p.c_rows.depth() == 1 &&
           suits(p.rows(), p.depth(), p.a_rows.strides(0)[0], p.a_depth.strides(0)[0], p.columns);
  }

  explicit VectorMultiplier(const Product<T>& product) : product_(product), kernels_(tile_kernels<T>()) {}

  static int64_t panels() { return 1; }
  int64_t cycles() const { return product_.rows() * product_.depth() * product_.columns * int64_t{sizeof(T)} / 24; }
  int64_t scratch_size() const {
    return round_up(product_.columns * std::min(product_.depth(), kBlock), 64) * int64_t{sizeof(T)};
  }

  void run(const Piece& piece, std::byte* scratch) const {
    const Product<T>& p = product_;
    for (int64_t k = piece.depth.begin; k < piece.depth.end; k += kBlock) {
      const Range depth{k, std::min(k + kBlock, piece.depth.end)};
      const T* b = p.b + piece.offsets[kB] + k * p.b_depth_stride;
      if (p.b_depth_stride == 1) {
        multiply_block(piece, depth, b, p.b_column_stride);
        continue;
      }
      block_copier(sizeof(T))({b, p.b_column_stride, p.b_depth_stride}, p.columns, depth.size(), scratch, depth.size());
      multiply_block(piece, depth, reinterpret_cast<const T*>(scratch), depth.size());
    }
  }

 private:
  static constexpr int64_t kBlock = 4096;

  void multiply_block(const Piece& piece, Range depth, const T* vectors, int64_t vector_stride) const {
    const Product<T>& p = product_;
    const int64_t row_stride = p.a_rows.strides(0)[0];
    const int64_t depth_stride = p.a_depth.strides(0)[0];
    const int64_t c_stride = p.c_rows.strides(0)[0];
    // With several vectors, a band of A should still be in the cache for the last.
    const int64_t band = p.columns == 1 ? kBlock : round_up(ceil_div(kBlock, depth.size()), Piece::kRowStep);
    alignas(64) std::array<T, kBlock> sums;
    for (int64_t row = piece.rows.begin; row < piece.rows.end; row += band) {
      const int64_t rows = std::min(band, piece.rows.end - row);
      const T* a = p.a + piece.offsets[kA] + row * row_stride + depth.begin * depth_stride;
      for (int64_t column = 0; column < p.columns; ++column) {
        const T* x = vectors + column * vector_stride;
        if (depth_stride == 1) {
          kernels_.dot_rows(a, row_stride, rows, x, depth.size(), sums.data());
        } else {
          kernels_.add_columns(a, depth_stride, rows, x, depth.size(), sums.data());
        }
        T* c = p.c + piece.offsets[kC] + row * c_stride + column * p.c_column_stride;
        finish_line(finish_at(p, piece, depth, row, column), sums.data(), rows, c, c_stride,
                    p.finish.addend_row_stride);
      }
    }
  }

  const Product<T>& product_;
  const TileKernels<T>& kernels_;
};

}  // namespace ebb::detail::cpu
