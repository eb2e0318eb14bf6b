#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/vector_multiplier.hpp>
#include <ebb/tensor/detail/element.hpp>

namespace ebb::detail::cpu {
namespace {

/// The last two dimensions of an array. One of size 1 counts as contiguous.
struct Matrix {
  Matrix(const Array& array, const Shape& broadcast_shape)
      : array(&array), strides(array.strides_for(broadcast_shape)), rows(broadcast_shape[-2]), columns(broadcast_shape[-1]),
        row_stride(rows == 1 ? 1 : strides[-2]), column_stride(columns == 1 ? 1 : strides[-1]) {}

  Matrix transposed() const {
    Matrix result = *this;
    std::swap(result.rows, result.columns);
    std::swap(result.row_stride, result.column_stride);
    return result;
  }

  const Array* array;
  Strides strides;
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
  return 0.5 * m * k * static_cast<double>(ceil_div(e.c.columns, lanes)) + k * n * (e.b.column_stride == 1 ? 0.25 : 0.6) +
         m * k * (e.a.column_stride == 1 ? 0.05 : 0.3) + (stores_directly ? 0 : 2 * m * n * (1 + k / 512));
}

template <class T>
void gemm_as(const Gemm& gemm, const Operands& operands, Workspace& workspace) {
  const Array& result = *operands.out[0];
  const bool has_addend = operands.in[2] != nullptr && gemm.beta.real() != 0;
  Shape a_shape = result.shape;
  Shape b_shape = result.shape;
  // An empty sum is that of one product of zeros, which leaves the addend and the epilogue to the usual path.
  T zero = 0;
  const Array zeros{reinterpret_cast<std::byte*>(&zero), result.dtype};
  const int64_t depth = operands.in[0]->shape[-1];
  a_shape[-1] = b_shape[-2] = std::max<int64_t>(depth, 1);
  const Equation given{{depth > 0 ? *operands.in[0] : zeros, a_shape},
                       {depth > 0 ? *operands.in[1] : zeros, b_shape},
                       {result, result.shape},
                       {has_addend ? *operands.in[2] : result, result.shape}};
  const Equation flipped = given.transposed();
  const auto& [a, b, c, addend] = cost<T>(flipped) < cost<T>(given) ? flipped : given;

  Product<T> product{.a = a.array->template as<T>(),
                     .a_rows = Loop().nest(a.rows, {a.row_stride}),
                     .a_depth = Loop().nest(a.columns, {a.column_stride}),
                     .b = b.array->template as<T>(),
                     .columns = b.columns,
                     .b_depth_stride = b.row_stride,
                     .b_column_stride = b.column_stride,
                     .c = result.as<T>(),
                     .c_rows = Loop().nest(c.rows, {c.row_stride}),
                     .c_column_stride = c.column_stride,
                     .finish = {.alpha = scalar_as<T>(gemm.alpha),
                                .addend = has_addend ? addend.array->template as<T>() : nullptr,
                                .addend_row_stride = addend.row_stride,
                                .addend_column_stride = addend.column_stride,
                                .beta = scalar_as<T>(gemm.beta),
                                .relu = gemm.epilogue == Epilogue::relu}};
  for (int64_t dim = result.rank() - 3; dim >= 0; --dim) {
    product.batch.nest(result.shape[dim], {a.strides[dim], b.strides[dim], c.strides[dim], addend.strides[dim]});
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
