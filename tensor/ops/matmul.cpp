#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb {

using namespace detail;

namespace {

void check_ranks(std::string_view op, const Tensor& a, int64_t rank_a, const Tensor& b, int64_t rank_b) {
  check(a.dim() == rank_a && b.dim() == rank_b, op, "expected factors of ", rank_a, " and ", rank_b,
        " dimensions, got ", a.shape(), " and ", b.shape());
}

void check_sizes(std::string_view op, const Tensor& a, int64_t dim_a, const Tensor& b, int64_t dim_b) {
  check(a.size(dim_a) == b.size(dim_b), op, "cannot multiply ", a.shape(), " by ", b.shape(), ": ", a.size(dim_a),
        " != ", b.size(dim_b));
}

void check_dtypes(std::string_view op, const Tensor& a, const Tensor& b) {
  check_same_downcast_dtype(op, a, b);
  check_not_bool(op, a.dtype());
}

void check_factors(std::string_view op, const Tensor& a, const Tensor& b) {
  check_dtypes(op, a, b);
  check_sizes(op, a, -1, b, b.dim() == 1 ? 0 : -2);
}

/// Checks that `input` can be added to a product of `shape` with the dtype of `factor`.
Gemm fused(std::string_view op, const Tensor& input, const Tensor& factor, const Shape& shape,
           const ProductOptions& options) {
  check_same_downcast_dtype(op, input, factor);
  check(broadcasts_to(input.shape(), shape), op, "cannot add ", input.shape(), " to a product of shape ", shape);
  check(!is_integral(factor.dtype()) || (options.alpha.dtype() != DType::f64 && options.beta.dtype() != DType::f64), op,
        "alpha and beta must be integers for tensors of ", factor.dtype());
  return {.alpha = options.alpha, .beta = options.beta};
}

void check_batches(std::string_view op, const Tensor& batch1, const Tensor& batch2) {
  check_ranks(op, batch1, 3, batch2, 3);
  check_factors(op, batch1, batch2);
  check_sizes(op, batch1, 0, batch2, 0);
}

}  // namespace

Tensor detail::gemm(const Gemm& primitive, const Tensor& a, const Tensor& b, const Tensor& addend, MatrixOrder order,
                    std::optional<DType> dtype) {
  Shape shape = broadcast_shapes("matmul", batch_of(a.shape()), batch_of(b.shape()));
  shape.push_back(a.size(primitive.transposes_a ? -1 : -2));
  shape.push_back(b.size(primitive.transposes_b ? -2 : -1));
  Dims dims = row_major_order(shape.size());
  if (order == MatrixOrder::columns) std::swap(dims[-2], dims[-1]);
  Tensor result = allocate(shape, dims, dtype.value_or(downcast(a.dtype())), a.device());
  if (!is_autocast_enabled()) {
    dispatch(primitive, {a, b, addend}, {result});
    return result;
  }
  // A weight in training changes with each step, so a copy would be made for two uses, and kept in between.
  const auto is_rounded_by_kernel = [&](const Tensor& factor) {
    return result.dtype() == DType::bf16 && factor.dtype() == DType::f32 && factor.dim() == 2 && factor.is_leaf() &&
           is_recorded({factor}) && backend(factor.device()).takes_halves(primitive);
  };
  Gemm mixed = primitive;
  mixed.in_bf16 = is_rounded_by_kernel(a) || is_rounded_by_kernel(b);
  dispatch(mixed,
           {is_rounded_by_kernel(a) ? a : downcast(a), is_rounded_by_kernel(b) ? b : downcast(b), downcast(addend)},
           {result});
  return result;
}

Tensor detail::multiply_quantized(const QuantizedLinear& primitive, const Tensor& source, const Tensor& weight,
                                  const Tensor& bias, int64_t columns) {
  Tensor result = allocate({source.size(0), columns}, downcast(source.dtype()), source.device());
  const Tensor addend = bias.defined() ? downcast(bias).expand({columns}).contiguous() : bias;
  dispatch(primitive, {downcast(source).contiguous(), weight.contiguous(), addend}, {result});
  return result;
}

Tensor matmul(const Tensor& input, const Tensor& other) {
  check(input.dim() > 0 && other.dim() > 0, "matmul", "cannot multiply ", input.shape(), " by ", other.shape(),
        ": both need a dimension");
  check_factors("matmul", input, other);
  for (int64_t dim = -std::min(input.dim(), other.dim()); dim < -2; ++dim) {
    if (input.size(dim) != 1 && other.size(dim) != 1) check_sizes("matmul", input, dim, other, dim);
  }
  if (other.dim() == 1) return matmul(input, other.unsqueeze(1)).squeeze(-1);
  if (input.dim() == 1) return matmul(input.unsqueeze(0), other).squeeze(-2);
  if (input.dim() == 2 && other.dim() > 2 && is_recorded({input})) {
    return matmul(other.transpose(-2, -1), input.transpose(0, 1)).transpose(-2, -1).contiguous();  // to fold as below
  }
  if (other.dim() > 2 || input.dim() == 2) return gemm({}, input, other);
  // A batch times one matrix is one tall product, which spares that matrix's gradient a sum over the batch.
  Shape shape = input.shape();
  shape[-1] = other.size(1);
  return gemm({}, input.flatten(0, -2), other).reshape(shape);
}

Tensor dot(const Tensor& input, const Tensor& other) {
  check_ranks("dot", input, 1, other, 1);
  check_factors("dot", input, other);
  // As in PyTorch, autocast gives this product the wider dtype.
  const DType dtype = promote_types(input.dtype(), other.dtype());
  const Autocast off({.enabled = false});
  return gemm({}, input.to(dtype).unsqueeze(0), other.to(dtype).unsqueeze(1)).reshape({});
}

Tensor outer(const Tensor& input, const Tensor& vec2) {
  check_ranks("outer", input, 1, vec2, 1);
  return input.unsqueeze(1) * vec2;
}

Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, const ProductOptions& options) {
  check_ranks("addmm", mat1, 2, mat2, 2);
  check_factors("addmm", mat1, mat2);
  return gemm(fused("addmm", input, mat1, {mat1.size(0), mat2.size(1)}, options), mat1, mat2, input);
}

Tensor addmv(const Tensor& input, const Tensor& mat, const Tensor& vec, const ProductOptions& options) {
  check_ranks("addmv", mat, 2, vec, 1);
  check_factors("addmv", mat, vec);
  const Gemm primitive = fused("addmv", input, mat, {mat.size(0)}, options);
  return gemm(primitive, mat, vec.unsqueeze(1), input.unsqueeze(-1)).squeeze(1);
}

Tensor addr(const Tensor& input, const Tensor& vec1, const Tensor& vec2, const ProductOptions& options) {
  check_ranks("addr", vec1, 1, vec2, 1);
  const DType dtype = promote_types(input.dtype(), promote_types(vec1.dtype(), vec2.dtype()));
  check_not_bool("addr", dtype);
  const Tensor addend = input.to(dtype);
  const Tensor column = vec1.to(dtype).unsqueeze(1);
  const Gemm primitive = fused("addr", addend, column, {vec1.size(0), vec2.size(0)}, options);
  return gemm(primitive, column, vec2.to(dtype).unsqueeze(0), addend);
}

Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, const ProductOptions& options) {
  check_batches("baddbmm", batch1, batch2);
  const Shape shape{batch1.size(0), batch1.size(1), batch2.size(2)};
  return gemm(fused("baddbmm", input, batch1, shape, options), batch1, batch2, input);
}

Tensor addbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, const ProductOptions& options) {
  check_batches("addbmm", batch1, batch2);
  const Gemm primitive = fused("addbmm", input, batch1, {batch1.size(1), batch2.size(2)}, options);
  // Summing over the batch is one product with a longer inner dimension.
  return gemm(primitive, batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1), input);
}

}  // namespace ebb
