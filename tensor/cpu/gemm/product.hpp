#pragma once

// The matrix product under both Gemm and Conv.

#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/tiles.hpp>
#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail::cpu {

/// C = finish(A B), with no size 0.
///
/// A[i][k] is a[a_rows(i) + a_depth(k)]. With one loop each that is a strided matrix; with three it is the matrix
/// of an image's patches, which therefore never has to be built.
template <class T>
struct Product {
  const T* a;
  Loop a_rows;
  Loop a_depth;

  const T* b;
  int64_t columns;
  int64_t b_depth_stride;
  int64_t b_column_stride;

  T* c;
  Loop c_rows;
  int64_t c_column_stride;

  Finish<T> finish{};
  /// Repeats the product, with offsets for a, b, c and the addend.
  Loop batch{};
  /// All of B as Panels packs it, if that has been done. It serves for every item of the batch.
  const T* packed_b = nullptr;
  /// For a dense C.
  const Epilogue* epilogue = nullptr;

  int64_t rows() const { return a_rows.count(); }
  int64_t depth() const { return a_depth.count(); }
};

/// The operands of Product::batch.
enum : uint8_t { kA, kB, kC, kAddend };

/// The part of a product that one thread computes at a time.
struct Piece {
  Offsets offsets;  // of the batch item
  Range rows;       // from a multiple of kRowStep
  Range panels;     // of columns, as the multiplier cuts them
  Range depth;

  static constexpr int64_t kRowStep = 4;
};

/// What remains to be done to the sums of `piece` over `depth`, from the given row and column on.
template <class T>
Finish<T> finish_at(const Product<T>& product, const Piece& piece, Range depth, int64_t row, int64_t column) {
  Finish<T> finish = product.finish;
  finish.accumulate |= depth.begin != piece.depth.begin;
  if (finish.addend != nullptr) {
    finish.addend += piece.offsets[kAddend] + row * finish.addend_row_stride + column * finish.addend_column_stride;
  }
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

/// Computes the whole product, on as many threads as it is worth. Each element is summed in an order that depends on
/// the shapes alone, so the thread count cannot change a result.
template <class T>
void multiply(const Product<T>& product, Workspace& workspace);

/// How to make Product::packed_b from the operand `input`, if that saves work.
template <class T>
std::optional<Packing> packing_of_b(const Product<T>& product, Input input, PackedFormat format);

}  // namespace ebb::detail::cpu
