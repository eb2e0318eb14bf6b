#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/primitives/gemm_plan.hpp>

namespace ebb::detail {
namespace {

/// The last two dimensions of an array. The stride of a dimension of size 1 means nothing.
struct Matrix {
  static Matrix of(const Array& array) {
    return {&array, array.shape[-2], array.shape[-1], array.strides[-2], array.strides[-1]};
  }
  Matrix transposed() const { return {array, columns, rows, column_stride, row_stride}; }
  bool lies_by_columns() const { return (rows == 1 || row_stride == 1) && (columns == 1 || column_stride >= rows); }

  /// Along the negative `dim` of the batch.
  int64_t batch_stride(int64_t dim) const {
    return dim >= -array->rank() && array->shape[dim] != 1 ? array->strides[dim] : 0;
  }

  BlasMatrix for_blas(int64_t stride_of_batch) const {
    const Matrix stored = lies_by_columns() ? *this : transposed();
    const int64_t along = rows > 1 ? row_stride : column_stride;
    return {.address = array->address,
            .is_transposed = !lies_by_columns(),
            .leading = stored.columns == 1 ? stored.rows : stored.column_stride,
            .increment = rows * columns == 1 ? 1 : along,
            .batch_stride = stride_of_batch};
  }

  const Array* array;
  int64_t rows, columns, row_stride, column_stride;
};

/// Only gemm takes halves with f32 sums, and neither dot nor ger has a batched form or all the scalars.
Routine routine_for(const Matrix& a, const Matrix& c, int64_t batch, double alpha, double beta) {
  if (is_half(c.array->dtype)) return Routine::gemm;
  if (c.columns == 1) return c.rows == 1 && batch == 1 && alpha == 1 && beta == 0 ? Routine::dot : Routine::gemv;
  return a.columns == 1 && batch == 1 && beta == 1 ? Routine::ger : Routine::gemm;
}

}  // namespace

Array as_multiplied(Array factor, bool is_transposed) {
  if (!is_transposed) return factor;
  std::swap(factor.shape[-2], factor.shape[-1]);
  std::swap(factor.strides[-2], factor.strides[-1]);
  return factor;
}

bool suits_blas(const Array& factor) {
  const Matrix matrix = Matrix::of(factor);
  return matrix.lies_by_columns() || matrix.transposed().lies_by_columns();
}

bool is_computed_transposed(const Array& result) {
  return result.shape[-2] == 1 || !Matrix::of(result).lies_by_columns();
}

GemmPlan plan_gemm(const Array& first, const Array& second, const Array& result, double alpha, double beta) {
  const bool flips = is_computed_transposed(result);
  const Matrix a = flips ? Matrix::of(second).transposed() : Matrix::of(first);
  const Matrix b = flips ? Matrix::of(first).transposed() : Matrix::of(second);
  const Matrix c = flips ? Matrix::of(result).transposed() : Matrix::of(result);

  Loop batch;
  for (int64_t dim = -3; dim >= -result.rank(); --dim) {
    batch.nest(result.shape[dim], {a.batch_stride(dim), b.batch_stride(dim), c.batch_stride(dim)});
  }
  size_t longest = 0;
  for (size_t level = 1; level < batch.depth(); ++level) {
    if (batch.size(level) > batch.size(longest)) longest = level;
  }
  Loop calls;
  for (size_t level = 0; level < batch.depth(); ++level) {
    if (level != longest) calls.nest(batch.size(level), batch.strides(level));
  }

  const Offsets& strides = batch.strides(longest);
  return {.routine = routine_for(a, c, batch.size(longest), alpha, beta),
          .m = c.rows,
          .n = c.columns,
          .k = a.columns,
          .a = a.for_blas(strides[0]),
          .b = b.for_blas(strides[1]),
          .c = c.for_blas(strides[2]),
          .batch = batch.size(longest),
          .calls = calls};
}

bool is_fragmented(const GemmPlan& plan, DType dtype) {
  constexpr int64_t kManyCalls = 32;
  constexpr int64_t kMostCopiedBytes = int64_t{32} << 20;
  const int64_t products = plan.batch * plan.calls.count();
  return plan.calls.count() > kManyCalls &&
         (plan.m + plan.n) * plan.k * element_size(dtype) <= kMostCopiedBytes / products;
}

Shape with_batch_of(const Array& result, const Array& factor) {
  Shape shape = result.shape;
  shape[-2] = factor.shape[-2];
  shape[-1] = factor.shape[-1];
  return shape;
}

}  // namespace ebb::detail
