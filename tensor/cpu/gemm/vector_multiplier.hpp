#pragma once

#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/cpu/gemm/product.hpp>
#include <ebb/tensor/cpu/simd/halves.hpp>
#include <ebb/tensor/cpu/simd/matrix_vector.hpp>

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
           !(p.in_bf16 && p.a.template are<float>()) &&
           suits(p.rows(), p.depth(), p.a_rows.strides(0)[0], p.a_depth.strides(0)[0], p.columns);
  }

  explicit VectorMultiplier(const Product<T>& product)
      : product_(product), kernels_(matrix_vector_kernels<T>(product.a.dtype)) {}

  static int64_t panels() { return 1; }
  int64_t cycles() const { return product_.rows() * product_.depth() * product_.columns * int64_t{sizeof(T)} / 24; }
  int64_t scratch_size() const { return round_up(product_.columns * vector_length(), 64) * int64_t{sizeof(T)}; }

  void run(const Piece& piece, std::byte* scratch) const {
    const Product<T>& p = product_;
    const int64_t most_rows = kBlock / p.columns / Piece::kRowStep * Piece::kRowStep;
    alignas(64) std::array<T, kBlock> sums;
    for (int64_t row = piece.rows.begin; row < piece.rows.end; row += most_rows) {
      const Range rows{row, std::min(row + most_rows, piece.rows.end)};
      std::fill_n(sums.data(), p.columns * rows.size(), T{0});
      for (int64_t k = piece.depth.begin; k < piece.depth.end; k += kBlock)
        add_block(piece, rows, {k, std::min(k + kBlock, piece.depth.end)}, reinterpret_cast<T*>(scratch), sums.data());
      for (int64_t column = 0; column < p.columns; ++column)
        finish_line(p, piece.offsets, row, column, true, sums.data() + column * rows.size(), rows.size());
    }
  }

 private:
  static constexpr int64_t kBlock = 4096;

  int64_t vector_length() const { return std::min(product_.depth(), kBlock); }

  /// The sums lie column by column.
  void add_block(const Piece& piece, Range rows, Range depth, T* scratch, T* sums) const {
    const Product<T>& p = product_;
    Block vectors = p.b_block(piece.offsets[kB]).part(depth, {0, p.columns}).transposed();
    if (!vectors.are<T>() || vectors.column_stride != 1 || p.in_bf16) {
      read_block(vectors, scratch, dtype_of<T>());
      auto* floats = reinterpret_cast<float*>(scratch);
      if (p.in_bf16 && vectors.are<float>()) half_kernels(DType::bf16).round(floats, floats, vectors.count());
      vectors = {scratch, p.columns, depth.size(), depth.size()};
    }
    const int64_t row_stride = p.a_rows.strides(0)[0];
    const int64_t depth_stride = p.a_depth.strides(0)[0];
    // With several vectors, a band of A should still be in the cache for the last.
    const int64_t band = p.columns == 1 ? kBlock : round_up(ceil_div(kBlock, depth.size()), Piece::kRowStep);
    for (int64_t row = 0; row < rows.size(); row += band) {
      const Elements a = p.a + (piece.offsets[kA] + (rows.begin + row) * row_stride + depth.begin * depth_stride);
      for (int64_t column = 0; column < p.columns; ++column) {
        (depth_stride == 1 ? kernels_.dot_rows : kernels_.add_columns)(
            a.data, depth_stride == 1 ? row_stride : depth_stride, std::min(band, rows.size() - row),
            vectors.as<T>() + column * vectors.row_stride, depth.size(), sums + column * rows.size() + row);
      }
    }
  }

  const Product<T>& product_;
  MatrixVectorKernels<T> kernels_;
};

}  // namespace ebb::detail::cpu
