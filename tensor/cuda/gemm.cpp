#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cuda.hpp>
#include <ebb/tensor/cuda/blas.hpp>
#include <ebb/tensor/cuda/kernels.hpp>

namespace ebb::detail::cuda {
namespace {

/// Whether the calls would take longer to queue than copies, of a modest size, that make them one.
bool is_fragmented(const GemmPlan& plan, DType dtype) {
  constexpr int64_t kManyCalls = 32;
  constexpr int64_t kMostCopiedBytes = int64_t{32} << 20;
  const int64_t products = plan.batch * plan.calls.count();
  return plan.calls.count() > kManyCalls &&
         (plan.m + plan.n) * plan.k * element_size(dtype) <= kMostCopiedBytes / products;
}

/// A dense copy with the whole batch of `result`.
Array with_batch_of(const Array& result, const Array& factor, Workspace& workspace) {
  Shape shape = result.shape;
  shape[-2] = factor.shape[-2];
  shape[-1] = factor.shape[-1];
  return dense_copy(factor, shape, row_major_order(shape.size()), workspace);
}

void multiply_floats(const Operands& operands, double alpha, double beta, bool allows_tf32, Workspace& workspace) {
  const auto readable = [&](const Array& factor) {
    return suits_blas(factor) ? factor : dense_copy(factor, factor.shape, row_major_order(factor.rank()), workspace);
  };
  const Array a = readable(operands[Gemm::a]);
  const Array b = readable(operands[Gemm::b]);
  const Array& result = operands[Gemm::result];
  GemmPlan plan = plan_gemm(a, b, result, alpha, beta);
  if (is_fragmented(plan, result.dtype)) {
    plan = plan_gemm(with_batch_of(result, a, workspace), with_batch_of(result, b, workspace), result, alpha, beta);
  }
  multiply(plan, result.dtype, alpha, beta, allows_tf32);
}

Array as_multiplied(Array factor, bool is_transposed) {
  if (!is_transposed) return factor;
  std::swap(factor.shape[-2], factor.shape[-1]);
  std::swap(factor.strides[-2], factor.strides[-1]);
  return factor;
}

}  // namespace

void run(const Gemm& gemm, const Operands& operands, Workspace& workspace) {
  const Array a = as_multiplied(operands[Gemm::a], gemm.transposes_a);
  const Array b = as_multiplied(operands[Gemm::b], gemm.transposes_b);
  const Array& result = operands[Gemm::result];
  const Array* addend = gemm.beta.real() != 0 ? operands[Gemm::addend] : nullptr;
  const Scalar beta = addend != nullptr ? gemm.beta : 0;
  if (a.shape[-1] == 0 || gemm.alpha.real() == 0) {
    // Not left to cuBLAS, whose gemv would not even apply beta.
    if (addend != nullptr) {
      run(Map{MapOp::mul, result.dtype, beta}, {{addend}, {&result}}, workspace);
    } else {
      fill(0, result);
    }
  } else {
    if (addend != nullptr && addend->address != result.address) copy(*addend, result);  // a plan may add in place
    if (is_floating_point(result.dtype)) {
      multiply_floats({{&a, &b}, {&result}}, gemm.alpha.real(), beta.real(),
                      gemm.allows_tf32 || ebb::cuda::allow_tf32(), workspace);
    } else {
      multiply_integers(a, b, result, gemm.alpha.integer(), beta.integer());
    }
  }
}

}  // namespace ebb::detail::cuda
