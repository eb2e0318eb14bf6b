#pragma once

// The matrix product under both Gemm and Conv.

#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/tiles.hpp>
#include <ebb/tensor/cpu/staging.hpp>
#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail::cpu {

/// C = finish(A B), with no size 0, and with sums of T. If that is float the operands may be halves, and if it is
/// int32_t they may be bytes.
///
/// A[i][k] is a[a_rows(i) + a_depth(k)]. With one loop each that is a strided matrix; with three it is the matrix
/// of an image's patches, which therefore never has to be built.
template <class T>
struct Product {
  Elements a;
  Loop a_rows;
  Loop a_depth;

  Elements b;
  int64_t columns;
  int64_t b_depth_stride;
  int64_t b_column_stride;

  Elements c;
  Loop c_rows;
  int64_t c_column_stride;

  Elements addend{};
  /// Without a pointer to the addend. Only a C of T can accumulate.
  Finish<T> finish{};
  /// Whether the factors count as bf16. One of f32 is rounded to that.
  bool in_bf16 = a.are<BFloat16>() && b.are<BFloat16>();
  /// Repeats the product, with offsets for a, b, c and the addend.
  Loop batch{};
  /// All of B as pack_b() packs it, if that has been done. It serves for every item of the batch.
  const T* packed_b = nullptr;
  /// For a dense C.
  const Epilogue* epilogue = nullptr;

  int64_t rows() const { return a_rows.count(); }
  int64_t depth() const { return a_depth.count(); }
  bool is_narrow() const {
    return in_bf16 || !a.are<T>() || !b.are<T>() || !c.are<T>() || (addend && !addend.are<T>());
  }
  Block b_block(int64_t offset = 0) const { return {b + offset, depth(), columns, b_depth_stride, b_column_stride}; }
};

/// The operands of Product::batch.
enum : uint8_t { kA, kB, kC, kAddend };

/// The part of a product that one thread computes at a time.
struct Piece {
  Offsets offsets;  // of the batch item
  Range rows;       // from a multiple of kRowStep
  Range panels;     // of columns, as the multiplier cuts them
  Range depth;      // from a multiple of kDepthStep

  static constexpr int64_t kRowStep = 4;
  static constexpr int64_t kDepthStep = 32;
};

/// The addend from the given row and column of a batch item on. The product must have one.
template <class T>
Elements addend_at(const Product<T>& p, const Offsets& item, int64_t row, int64_t column) {
  return p.addend + (item[kAddend] + row * p.finish.addend_row_stride + column * p.finish.addend_column_stride);
}

/// What remains to be done to the sums of `piece` over `depth`, from the given row and column on. The addend is of T.
template <class T>
Finish<T> finish_at(const Product<T>& product, const Piece& piece, Range depth, int64_t row, int64_t column) {
  Finish<T> finish = product.finish;
  finish.accumulate |= depth.begin != piece.depth.begin;
  if (product.addend) finish.addend = addend_at(product, piece.offsets, row, column).template as<T>();
  return finish;
}

/// Finishes a contiguous line of sums, which it overwrites, for results that a tile cannot store itself.
template <class T>
void finish_line(const Finish<T>& finish, T* sums, int64_t count, T* c, int64_t c_step, int64_t addend_step) {
  const T alpha = finish.alpha;
  const T beta = finish.accumulate ? 1 : finish.beta;
  const T* addend = finish.accumulate ? c : finish.addend;
  const int64_t step = finish.accumulate ? c_step : addend_step;
  // Loops this plain are vectorized where their step turns out to be 1.
  if (addend != nullptr) {
    for (int64_t i = 0; i < count; ++i) sums[i] = alpha * sums[i] + beta * addend[i * step];
  } else if (alpha != 1) {
    for (int64_t i = 0; i < count; ++i) sums[i] *= alpha;
  }
  for (int64_t i = 0; i < count; ++i) c[i * c_step] = sums[i];
}

/// The same for operands of any dtype, and for whole sums. The line goes down a column of C, or else along a row.
template <class T>
void finish_line(const Product<T>& product, const Offsets& item, int64_t row, int64_t column, bool goes_down, T* sums,
                 int64_t count);

/// Runs the product's epilogue on a block of C.
template <class T>
void run_epilogue(const Product<T>& product, const Offsets& item, Range rows, Range columns) {
  const int64_t stride = product.c_rows.strides(0)[0];
  const int64_t first = item[kC] + columns.begin;
  if (columns.size() == stride) return product.epilogue->run({first + rows.begin * stride, first + rows.end * stride});
  for (int64_t row = rows.begin; row < rows.end; ++row)
    product.epilogue->run({first + row * stride, first + row * stride + columns.size()});
}

/// Computes the whole product, on as many threads as it is worth. Each element is summed in an order that depends on
/// the shapes alone, so the thread count cannot change a result.
template <class T>
void multiply(const Product<T>& product, Workspace& workspace);

/// Packs the B of one batch item, which takes packed_size() elements.
template <class T>
void pack_b(const Product<T>& product, Elements b, T* packed);
template <class T>
int64_t packed_size(const Product<T>& product);

/// How to make Product::packed_b from the operand `input`, if that saves work.
template <class T>
std::optional<Packing> packing_of_b(const Product<T>& product, Input input, PackedFormat format);

}  // namespace ebb::detail::cpu
