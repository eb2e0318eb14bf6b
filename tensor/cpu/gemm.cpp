#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/vector_multiplier.hpp>
#include <ebb/tensor/detail/element.hpp>

namespace ebb::detail::cpu {
namespace {

/// The stride along a negative `dim`, which is 0 where the array broadcasts.
int64_t stride_of(const Array& array, int64_t dim) {
  return dim >= -array.rank() && array.shape[dim] != 1 ? array.strides[dim] : 0;
}

/// The last two dimensions of an array, broadcast. One of size 1 counts as contiguous.
struct Matrix {
  static Matrix of(const Array& array, int64_t rows, int64_t columns) {
    return {&array, rows, columns, rows == 1 ? 1 : stride_of(array, -2), columns == 1 ? 1 : stride_of(array, -1)};
  }
  Matrix transposed() const { return {array, columns, rows, column_stride, row_stride}; }

  const Array* array;
  int64_t rows, columns, row_stride, column_stride;
};

/// C = A B + addend.
struct Equation {
  Matrix a, b, c, addend;

  Equation transposed() const { return {b.transposed(), a.transposed(), c.transposed(), addend.transposed()}; }
};

/// Roughly the cycles that this way round takes. A is read as it lies, B is packed, and C is stored by rows.
template <class T>
double cost(const Equation& e) {
  const auto m = static_cast<double>(e.c.rows);
  const auto n = static_cast<double>(e.c.columns);
  const auto k = static_cast<double>(e.a.columns);
  const int64_t lanes = tile_kernels<T>().lanes;
  if (VectorMultiplier<T>::suits(e.c.rows, e.a.columns, e.a.row_stride, e.a.column_stride, e.c.columns)) {
    return m * n * (0.6 * k / static_cast<double>(lanes) + 2);
  }
  const bool stores_directly = e.c.column_stride == 1 && e.addend.column_stride == 1 && e.c.columns >= lanes;
  return 0.5 * m * k * static_cast<double>(ceil_div(e.c.columns, lanes)) +
         k * n * (e.b.column_stride == 1 ? 0.25 : 0.6) + m * k * (e.a.column_stride == 1 ? 0.05 : 0.3) +
         (stores_directly ? 0 : 2 * m * n * (1 + k / 512));
}

template <class T>
void gemm_as(const Gemm& gemm, const Operands& operands, Workspace& workspace) {
  const Array& result = *operands.out[0];
  const bool has_addend = operands.in[2] != nullptr && gemm.beta.real() != 0;
  // An empty sum is that of one product of zeros, which leaves the addend and the epilogue to the usual path.
  static T zero = 0;
  static const Array zeros{reinterpret_cast<std::byte*>(&zero), dtype_of<T>()};
  const bool is_empty = operands.in[0]->shape[-1] == 0 || gemm.alpha.real() == 0;  // as in BLAS, that reads no factor
  const int64_t m = result.shape[-2];
  const int64_t n = result.shape[-1];
  const int64_t k = is_empty ? 1 : operands.in[0]->shape[-1];
  const Equation given{Matrix::of(is_empty ? zeros : *operands.in[0], m, k),
                       Matrix::of(is_empty ? zeros : *operands.in[1], k, n), Matrix::of(result, m, n),
                       Matrix::of(has_addend ? *operands.in[2] : result, m, n)};
  const Equation flipped = given.transposed();
  const auto& [a, b, c, addend] = cost<T>(flipped) < cost<T>(given) ? flipped : given;

  Product<T> product{.a = a.array->template as<T>(),
                     .a_rows = Loop(a.rows, a.row_stride),
                     .a_depth = Loop(a.columns, a.column_stride),
                     .b = b.array->template as<T>(),
                     .columns = b.columns,
                     .b_depth_stride = b.row_stride,
                     .b_column_stride = b.column_stride,
                     .c = result.as<T>(),
                     .c_rows = Loop(c.rows, c.row_stride),
                     .c_column_stride = c.column_stride,
                     .finish = {.alpha = scalar_as<T>(gemm.alpha),
                                .addend = has_addend ? addend.array->template as<T>() : nullptr,
                                .addend_row_stride = addend.row_stride,
                                .addend_column_stride = addend.column_stride,
                                .beta = scalar_as<T>(gemm.beta),
                                .relu = gemm.epilogue == Epilogue::relu},
                     .batch = Loop()};
  for (int64_t dim = -3; dim >= -result.rank(); --dim) {
    const auto stride = [dim](const Matrix& matrix) { return stride_of(*matrix.array, dim); };
    product.batch.nest(result.shape[dim], {stride(a), stride(b), stride(c), stride(addend)});
  }
  multiply(product, workspace);
}

}  // namespace

void run(const Gemm& gemm, const Operands& operands, Workspace& workspace) {
  if (operands.out[0]->numel() == 0) return;
  visit_dtype(operands.out[0]->dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) >= 4) gemm_as<T>(gemm, operands, workspace);
  });
}

}  // namespace ebb::detail::cpu
