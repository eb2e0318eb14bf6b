#include <bit>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cuda/blas.hpp>
#include <ebb/tensor/cuda/blas_lt.hpp>
#include <ebb/tensor/cuda/library_status.hpp>
#include <ebb/tensor/cuda/plan_cache.hpp>
#include <ebb/tensor/cuda/relu_probe.hpp>
#include <optional>

namespace ebb::detail::cuda {
namespace {

using Tail = FusedGemm::Tail;

template <class T>
using LtOwned = std::unique_ptr<T, cublasStatus_t (*)(T*)>;

/// In bytes. No kernel asks for more than 16, and a plan then serves every block of the allocator.
uint32_t alignment_of(const void* data) {
  return uint32_t{1} << std::min(std::countr_zero(reinterpret_cast<uintptr_t>(data)), 4);
}

/// A product in cublasLt's terms.
struct LtProblem {
  GemmPlan plan;
  DType dtype;
  float alpha, beta;
  bool allows_tf32;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  void* vector = nullptr;  // a bias, or its gradient
  void* matrix = nullptr;  // GELU's argument, laid out as the result
};

class LtCall {
 public:
  explicit LtCall(const LtProblem& problem)
      : problem_(problem),
        product_(describe_product(problem)),
        a_(describe_matrix(problem.plan.a, problem.plan.m, problem.plan.k)),
        b_(describe_matrix(problem.plan.b, problem.plan.k, problem.plan.n)),
        c_(describe_matrix(problem.plan.c, problem.plan.m, problem.plan.n)) {
    set(CUBLASLT_MATMUL_DESC_TRANSA, operation(problem.plan.a));
    set(CUBLASLT_MATMUL_DESC_TRANSB, operation(problem.plan.b));
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, problem.epilogue);
    if (problem.vector != nullptr) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, problem.vector);
    if (problem.matrix == nullptr) return;
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, problem.matrix);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, problem.plan.c.leading);
  }

  std::optional<cublasLtMatmulAlgo_t> find_algorithm() const {
    cublasLtMatmulPreference_t preference = nullptr;
    EBB_CUDA_CALL(cublasLtMatmulPreferenceCreate, &preference);
    const LtOwned<cublasLtMatmulPreferenceOpaque_t> owned(preference, cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      EBB_CUDA_CALL(cublasLtMatmulPreferenceSetAttribute, preference, name, &value, sizeof(value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{Context::kBlasWorkspaceBytes});
    // The other schemes would add up partial sums in the result's dtype.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(problem_.plan.a.data()));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(problem_.plan.b.data()));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(problem_.plan.c.data()));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(problem_.plan.c.data()));
    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        context().blas_lt(), product_.get(), a_.get(), b_.get(), c_.get(), c_.get(), preference, 1, &best, &found);
    if (!succeeds(status, "cublasLtMatmulAlgoGetHeuristic") || found == 0 || best.state != CUBLAS_STATUS_SUCCESS)
      return {};
    return best.algo;
  }

  bool queue(const cublasLtMatmulAlgo_t& algorithm) const {
    const GemmPlan& plan = problem_.plan;
    return succeeds(
        cublasLtMatmul(context().blas_lt(), product_.get(), &problem_.alpha, plan.a.data(), a_.get(), plan.b.data(),
                       b_.get(), &problem_.beta, plan.c.data(), c_.get(), plan.c.data(), c_.get(), &algorithm,
                       context().blas_workspace(), Context::kBlasWorkspaceBytes, context().stream()),
        "cublasLtMatmul");
  }

 private:
  /// cublasLt answers with either status where it lacks an epilogue for a layout.
  static bool succeeds(cublasStatus_t status, std::string_view call) {
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return false;
    check_status(status, call);
    return true;
  }

  static LtOwned<cublasLtMatmulDescOpaque_t> describe_product(const LtProblem& problem) {
    cublasLtMatmulDesc_t product = nullptr;
    EBB_CUDA_CALL(cublasLtMatmulDescCreate, &product, compute_type(problem.dtype, problem.allows_tf32), CUDA_R_32F);
    return {product, cublasLtMatmulDescDestroy};
  }

  LtOwned<cublasLtMatrixLayoutOpaque_t> describe_matrix(const BlasMatrix& matrix, int64_t rows, int64_t columns) const {
    if (matrix.is_transposed) std::swap(rows, columns);
    cublasLtMatrixLayout_t layout = nullptr;
    EBB_CUDA_CALL(cublasLtMatrixLayoutCreate, &layout, data_type(problem_.dtype), static_cast<uint64_t>(rows),
                  static_cast<uint64_t>(columns), matrix.leading);
    return {layout, cublasLtMatrixLayoutDestroy};
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T value) const {
    EBB_CUDA_CALL(cublasLtMatmulDescSetAttribute, product_.get(), name, static_cast<const void*>(&value), sizeof(T));
  }

  LtProblem problem_;
  LtOwned<cublasLtMatmulDescOpaque_t> product_;
  LtOwned<cublasLtMatrixLayoutOpaque_t> a_, b_, c_;
};

/// Whether the addend is one contiguous vector for all columns of cublasLt's result.
bool is_bias(const Array& addend, const Array& result) {
  const Strides strides = addend.strides_for(result.shape);
  const int64_t along = is_computed_transposed(result) ? -1 : -2;
  return strides[along] == 1 && (strides[-3 - along] == 0 || result.shape[-3 - along] == 1) &&
         addend.address != result.address;
}

std::optional<LtProblem> problem_for(const FusedGemm& gemm, const Operands& operands, bool allows_tf32) {
  const Array& result = operands[Gemm::result];
  const Array* addend = operands[Gemm::addend];
  const Array* second = operands[FusedGemm::second];
  const bool has_bias = addend != nullptr && gemm.beta.real() == 1 && is_bias(*addend, result);
  if (addend != nullptr && !has_bias && addend->address != result.address) return {};
  LtProblem problem{plan_gemm(operands[Gemm::a], operands[Gemm::b], result, 1, 0), result.dtype,
                    static_cast<float>(gemm.alpha.real()),
                    addend != nullptr && !has_bias ? static_cast<float>(gemm.beta.real()) : 0, allows_tf32};
  const GemmPlan& plan = problem.plan;
  if (result.dtype == DType::f64 || plan.batch * plan.calls.count() > 1 || plan.m == 1 || plan.k == 1) return {};
  if (has_bias) problem.vector = addend->data();

  const auto with = [&](cublasLtEpilogue_t epilogue, bool applies) -> std::optional<LtProblem> {
    problem.epilogue = epilogue;
    const bool are_aligned = alignment_of(problem.vector) == 16 && alignment_of(problem.matrix) == 16;
    if (!applies || !are_aligned || (problem.matrix != nullptr && plan.c.leading % 8 != 0)) return {};
    return problem;
  };
  switch (gemm.tail) {
    case Tail::none: return with(CUBLASLT_EPILOGUE_BIAS, has_bias);
    case Tail::relu: return with(CUBLASLT_EPILOGUE_RELU_BIAS, has_bias);
    case Tail::gelu:
      if (second == nullptr) return with(has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU, true);
      problem.matrix = second->data();
      return with(has_bias ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_AUX, true);
    case Tail::gelu_grad:
      problem.matrix = operands[FusedGemm::argument]->data();
      return with(CUBLASLT_EPILOGUE_DGELU, addend == nullptr);
    case Tail::sum_a:
    case Tail::sum_b: break;
  }
  problem.vector = second->data();
  const bool is_a = (gemm.tail == Tail::sum_a) != is_computed_transposed(result);
  return with(is_a ? CUBLASLT_EPILOGUE_BGRADA : CUBLASLT_EPILOGUE_BGRADB, !has_bias && problem.alpha == 1);
}

}  // namespace

bool multiply_with_epilogue(const FusedGemm& gemm, const Operands& operands, bool allows_tf32) {
  const std::optional<LtProblem> problem = problem_for(gemm, operands, allows_tf32);
  if (!problem) return false;
  const auto& [routine, m, n, k, a, b, c, batch, calls] = problem->plan;
  const PlanKey key(problem->dtype, problem->epilogue, allows_tf32, problem->beta != 0, m, n, k, a.is_transposed,
                    a.leading, b.is_transposed, b.leading, c.leading, alignment_of(a.data()), alignment_of(b.data()),
                    alignment_of(c.data()));
  const LtCall call(*problem);
  using Algorithm = std::optional<cublasLtMatmulAlgo_t>;
  const Algorithm& algorithm = cached_plan<Algorithm>(key, [&]() -> Algorithm {
    const Algorithm found = call.find_algorithm();
    if (!found || gemm.tail != Tail::relu) return found;
    const Array bias{problem->vector, problem->dtype, {problem->plan.m}, {1}};
    bool has_run = true;
    const auto queue_with = [&](const Array& other) {
      LtProblem probe = *problem;
      probe.vector = other.data();
      has_run &= LtCall(probe).queue(*found);
    };
    return relu_keeps_non_finite(bias, operands[Gemm::result], queue_with) && has_run ? found : std::nullopt;
  });
  return algorithm && call.queue(*algorithm);
}

}  // namespace ebb::detail::cuda
