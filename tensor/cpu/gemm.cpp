#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/panels.hpp>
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
  bool has_addend;
  bool is_flipped = false;

  Equation transposed() const {
    return {b.transposed(), a.transposed(), c.transposed(), addend.transposed(), has_addend, !is_flipped};
  }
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

/// The cheaper way round.
template <class T>
Equation equation_for(const Gemm& gemm, const Operands& operands) {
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
                       Matrix::of(has_addend ? *operands.in[2] : result, m, n), has_addend};
  const Equation flipped = given.transposed();
  return cost<T>(flipped) < cost<T>(given) ? flipped : given;
}

template <class T>
Finish<T> finish_for(const Gemm& gemm, const Equation& e) {
  return {.alpha = scalar_as<T>(gemm.alpha),
          .addend = e.has_addend ? e.addend.array->as<T>() : nullptr,
          .addend_row_stride = e.addend.row_stride,
          .addend_column_stride = e.addend.column_stride,
          .beta = scalar_as<T>(gemm.beta),
          .relu = gemm.epilogue == Epilogue::relu};
}

/// One that is over before a second thread could help, and that planning would make markedly slower.
template <class T>
bool is_small(const Equation& e) {
  constexpr int64_t kMostMultiplications = 200'000;
  return e.c.array->rank() == 2 && e.a.columns <= SmallProduct<T>::kBlockDepth &&
         e.c.rows * e.c.columns <= kMostMultiplications / e.a.columns && e.c.columns >= tile_kernels<T>().lanes &&
         e.c.column_stride == 1 && e.addend.column_stride == 1 && e.b.row_stride != 0;
}

template <class T>
void multiply_small(const Gemm& gemm, const Equation& e, const Operands& operands, Workspace& workspace) {
  const int64_t depth = e.a.columns;
  SmallProduct<T> product{e.c.rows,           e.c.columns,           depth,
                          e.a.array->as<T>(), e.a.row_stride,        e.a.column_stride,
                          e.b.array->as<T>(), e.b.row_stride,        e.c.array->as<T>(),
                          e.c.row_stride,     finish_for<T>(gemm, e)};
  if (const Array* prepared = operands.in[kPackedInput]) {
    product.b = prepared->as<T>();
    product.b_stride = SmallProduct<T>::kPacked;
  } else if (e.b.column_stride != 1) {
    const Panels<T> panels(e.c.columns);
    T* packed = workspace.reserve<T>(panels.width() * depth);
    panels.pack({product.b, e.b.row_stride, e.b.column_stride}, depth, packed);
    product.b = packed;
    product.b_stride = SmallProduct<T>::kPacked;
  }
  multiply(product);
  if (operands.sequel != nullptr) operands.sequel->run_all();
}

template <class T>
Product<T> product_for(const Gemm& gemm, const Equation& equation, const Operands& operands) {
  const auto& [a, b, c, addend, has_addend, is_flipped] = equation;
  const Array& result = *c.array;
  const Array* packed = operands.in[kPackedInput];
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
                     .finish = finish_for<T>(gemm, equation),
                     .batch = Loop(),
                     .packed_b = packed != nullptr ? packed->as<T>() : nullptr,
                     .sequel = operands.sequel};
  for (int64_t dim = -3; dim >= -result.rank(); --dim) {
    const auto stride = [dim](const Matrix& matrix) { return stride_of(*matrix.array, dim); };
    product.batch.nest(result.shape[dim], {stride(a), stride(b), stride(c), stride(addend)});
  }
  return product;
}

}  // namespace

void run(const Gemm& gemm, const Operands& operands, Workspace& workspace) {
  if (operands.out[0]->numel() == 0) return;
  visit_dtype(operands.out[0]->dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) >= 4) {
      const Equation equation = equation_for<T>(gemm, operands);
      if constexpr (std::floating_point<T>) {
        if (is_small<T>(equation)) return multiply_small<T>(gemm, equation, operands, workspace);
      }
      multiply(product_for<T>(gemm, equation, operands), workspace);
    }
  });
}

std::optional<Packing> packing_for(const Gemm& gemm, const Operands& operands) {
  const Array& result = *operands.out[0];
  const bool is_empty = result.numel() == 0 || operands.in[0]->numel() == 0 || gemm.alpha.real() == 0;
  if (is_empty || !is_floating_point(result.dtype) || is_half(result.dtype)) return {};
  return visit_float(result.dtype, [&]<class T>(T) {
    const Equation equation = equation_for<T>(gemm, operands);
    return packing_of_b(product_for<T>(gemm, equation, operands), equation.is_flipped ? 0 : 1,
                        equation.is_flipped ? Packing::Format::transposed_panels : Packing::Format::panels);
  });
}

}  // namespace ebb::detail::cpu
