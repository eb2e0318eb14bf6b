#include <ebb/tensor/opencl/api.hpp>
// The bindings choose the version of OpenCL that the headers declare.
#include <clblast.h>

#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/opencl/contraction.hpp>
#include <ebb/tensor/opencl/kernels.hpp>
#include <ebb/tensor/opencl/launch.hpp>
#include <ebb/tensor/primitives/dequantized_product.hpp>
#include <ebb/tensor/primitives/gemm_plan.hpp>

namespace ebb::detail::opencl {
namespace {

void check_blas(clblast::StatusCode status) {
  if (status != clblast::StatusCode::kSuccess) throw cl::Error(static_cast<cl_int>(status), "CLBlast's Gemm");
}

void call_blas(const auto& call) {
  context().enqueue([&] { check_blas(call()); });
}

/// One batch of the plan.
template <class T>
void multiply_by_clblast(const GemmPlan& plan, T alpha, T beta) {
  using clblast::Transpose;
  constexpr clblast::Layout kLayout = clblast::Layout::kColMajor;
  const auto way = [](const BlasMatrix& x) { return x.is_transposed ? Transpose::kYes : Transpose::kNo; };
  const auto start = [](const BlasMatrix& x) { return x.address.offset / sizeof(T); };
  const int64_t m = plan.m;
  const int64_t n = plan.n;
  const int64_t k = plan.k;
  const BlasMatrix& a = plan.a;
  const BlasMatrix& b = plan.b;
  const BlasMatrix& c = plan.c;
  cl_command_queue queue = context().queue();
  size_t bytes = 0;
  check_blas(clblast::GemmTempBufferSize<T>(kLayout, way(a), way(b), m, n, k, start(a), a.leading, start(b), b.leading,
                                            start(c), c.leading, &queue, bytes));
  if (plan.batch > 1 && bytes == 0) {
    return call_blas([&] {
      return clblast::GemmStridedBatched(kLayout, way(a), way(b), m, n, k, alpha,                          //
                                         buffer_of(a.address), start(a), a.leading, a.batch_stride,        //
                                         buffer_of(b.address), start(b), b.leading, b.batch_stride, beta,  //
                                         buffer_of(c.address), start(c), c.leading, c.batch_stride, plan.batch, &queue);
    });
  }
  // Large matrices go one by one, since CLBlast takes no scratch memory for a batch, and would allocate on each call.
  for (int64_t i = 0; i < plan.batch; ++i) {
    const auto at = [&](const BlasMatrix& x) { return start(x) + i * x.batch_stride; };
    check_blas(clblast::GemmTempBufferSize<T>(kLayout, way(a), way(b), m, n, k, at(a), a.leading, at(b), b.leading,
                                              at(c), c.leading, &queue, bytes));
    Workspace own(backend(context().device.device));  // a captured step's workspace is no whole buffer
    cl_mem scratch = bytes > 0 ? buffer_of(own.reserve_bytes(static_cast<int64_t>(bytes))) : nullptr;
    call_blas([&] {
      return clblast::Gemm(kLayout, way(a), way(b), m, n, k, alpha, buffer_of(a.address), at(a), a.leading,  //
                           buffer_of(b.address), at(b), b.leading, beta, buffer_of(c.address), at(c), c.leading, &queue,
                           nullptr, scratch);
    });
  }
}

/// The same by Ebb's kernel, for which the columns of the plan are rows.
void multiply_by_contraction(const GemmPlan& plan, DType dtype, Scalar alpha, Scalar beta, Workspace& workspace) {
  const auto as_array = [&](const BlasMatrix& x, int64_t rows, int64_t columns) {
    const Strides strides{x.batch_stride, x.is_transposed ? x.leading : 1, x.is_transposed ? 1 : x.leading};
    return Array{x.address, dtype, {plan.batch, rows, columns}, strides};
  };
  Contraction work{as_array(plan.b, plan.k, plan.n), as_array(plan.a, plan.m, plan.k),
                   as_array(plan.c, plan.m, plan.n)};
  const Strides a = work.a.strides;
  const Strides b = work.b.strides;
  const Strides result = work.result.strides;
  work.rows.nest(plan.n, {a[2], result[2]});
  work.depth.nest(plan.k, {a[1], b[2]});
  work.columns = {plan.m, 0, b[1], result[1]};
  work.batch = {plan.batch, a[0], b[0], result[0]};
  work.alpha = alpha;
  work.beta = beta;
  contract(work, workspace);
}

/// CLBlast would sum halves in half precision, has no integers, and counts elements in 32 bits. Its kernel for matrices
/// would waste most of each tile on a vector.
bool suits_clblast(const GemmPlan& plan, std::initializer_list<const Array*> arrays) {
  const auto suits = [](const Array* array) {
    return (array->dtype == DType::f32 || array->dtype == DType::f64) &&
           Extent(*array).end.offset / element_size(array->dtype) < int64_t{1} << 30;
  };
  return plan.routine != Routine::gemv && plan.routine != Routine::dot && std::ranges::all_of(arrays, suits);
}

void multiply(Array a, Array b, const Array& result, Scalar alpha, Scalar beta, Workspace& workspace) {
  const DType dtype = result.dtype;
  for (Array* factor : {&a, &b}) {
    if (!suits_blas(*factor)) *factor = dense_copy(*factor, factor->shape, workspace);
  }
  GemmPlan plan = plan_gemm(a, b, result, alpha.real(), beta.real());
  if (is_fragmented(plan, dtype)) {
    for (Array* factor : {&a, &b}) *factor = dense_copy(*factor, with_batch_of(result, *factor), workspace);
    plan = plan_gemm(a, b, result, alpha.real(), beta.real());
  }
  const bool is_by_clblast = suits_clblast(plan, {&a, &b, &result});
  for (int64_t call = 0; call < plan.calls.count(); ++call) {
    const Offsets offsets = plan.calls.at(call);
    GemmPlan piece = plan;
    for (size_t i = 0; BlasMatrix * matrix : {&piece.a, &piece.b, &piece.c})
      matrix->address = matrix->address + offsets.at(i++) * element_size(dtype);
    if (is_by_clblast) {
      visit_float(dtype, [&]<class T>(T) { multiply_by_clblast(piece, scalar_as<T>(alpha), scalar_as<T>(beta)); });
    } else {
      multiply_by_contraction(piece, dtype, alpha, beta, workspace);
    }
  }
}

}  // namespace

void run(const Gemm& gemm, const Operands& operands, Workspace& workspace) {
  const Array a = as_multiplied(operands[Gemm::a], gemm.transposes_a);
  const Array b = as_multiplied(operands[Gemm::b], gemm.transposes_b);
  const Array* addend = gemm.beta.real() != 0 ? operands[Gemm::addend] : nullptr;
  const Array& result = operands[Gemm::result];
  context().check_dtype(result.dtype);
  if (a.shape[-1] == 0 || gemm.alpha.real() == 0)
    return addend == nullptr ? fill(0, result)
                             : run(Map{MapOp::mul, result.dtype, gemm.beta}, {{addend}, {&result}}, workspace);
  if (addend != nullptr && addend->address != result.address) copy(*addend, result);
  multiply(a, b, result, gemm.alpha, addend != nullptr ? gemm.beta : 0, workspace);
}

void run(const Dequantize& /*dequantize*/, const Operands& operands, Workspace& /*workspace*/) {
  const Array& blocks = operands[Dequantize::blocks];
  const Array& result = operands[Dequantize::result];
  Launch("dequantize")
      .array("blocks", blocks)
      .array("result", result)
      .index("columns", result.shape[1])
      .index("row_stride", blocks.strides[0])
      .index("block_bytes", blocks.shape[2])
      .for_each(result.numel());
}

void run(const QuantizedLinear& linear, const Operands& operands, Workspace& workspace) {
  constexpr int64_t kPartSize = int64_t{4} << 20;
  multiply_dequantized(linear, operands, workspace, run, run, kPartSize);
}

}  // namespace ebb::detail::opencl
