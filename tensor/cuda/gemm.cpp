#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/cuda/blas.hpp>
#include <ebb/tensor/cuda/blas_lt.hpp>
#include <ebb/tensor/cuda/kernels.hpp>

namespace ebb::detail::cuda {
namespace {

constexpr int64_t kHalvesInALoad = 8;

/// Tensor cores run at a fraction of their speed unless each row or column starts at a multiple of 16 bytes.
bool suits_tensor_cores(const Array& matrix) {
  const int64_t inner = matrix.strides[1] == 1 ? 1 : 0;
  return matrix.shape[inner] % kHalvesInALoad == 0 && matrix.strides[1 - inner] % kHalvesInALoad == 0 &&
         reinterpret_cast<uintptr_t>(matrix.data()) % 16 == 0;
}

/// Whether padded copies would cost far less than they gain, as with GPT-2's vocabulary of 50,257.
bool gains_by_padding(const Array& a, const Array& b, const Array& result) {
  constexpr int64_t kShortestSide = 256;
  return is_half(result.dtype) && result.rank() == 2 &&
         std::min({a.shape[0], a.shape[1], b.shape[1]}) >= kShortestSide &&
         !(suits_tensor_cores(a) && suits_tensor_cores(b) && suits_tensor_cores(result));
}

/// Multiplies copies whose sides are multiples of 8, where the matrices' own are not.
void multiply_padded(const Array& a, const Array& b, const Array& result, double alpha, double beta,
                     Workspace& workspace) {
  const auto copy_rows = [](const Array& from, const Array& to) {
    const bool lies_by_columns = from.strides[1] != 1;
    copy_with_padding(as_multiplied(from, lies_by_columns), as_multiplied(to, lies_by_columns));
  };
  const auto padded = [&](const Array& matrix, bool is_read) {
    const Shape shape{round_up(matrix.shape[0], kHalvesInALoad), round_up(matrix.shape[1], kHalvesInALoad)};
    if (shape == matrix.shape && suits_tensor_cores(matrix)) return matrix;
    const Array own = reserve_array(workspace, matrix.dtype, shape, matrix.order());
    if (is_read) copy_rows(matrix, own);
    return own;
  };
  const Array first = padded(a, true);
  const Array second = padded(b, true);
  const Array product = padded(result, beta != 0);
  multiply(plan_gemm(first, second, product, alpha, beta), result.dtype, alpha, beta, false);
  if (product.address != result.address) copy_rows(product, result);
}

void multiply_floats(const Array& a, const Array& b, const Array& result, double alpha, double beta, bool allows_tf32,
                     Workspace& workspace) {
  if (gains_by_padding(a, b, result) && takes(FastPath::padded_products))
    return multiply_padded(a, b, result, alpha, beta, workspace);
  GemmPlan plan = plan_gemm(a, b, result, alpha, beta);
  if (is_fragmented(plan, result.dtype)) {
    const auto copied = [&](const Array& factor) {
      return dense_copy(factor, with_batch_of(result, factor), row_major_order(result.rank()), workspace);
    };
    plan = plan_gemm(copied(a), copied(b), result, alpha, beta);
  }
  multiply(plan, result.dtype, alpha, beta, allows_tf32);
}

/// A Gemm whose factors are as they are multiplied, and suit cuBLAS.
class Product {
 public:
  Product(const Gemm& gemm, const Operands& operands, Workspace& workspace)
      : gemm_(gemm),
        workspace_(workspace),
        a_(as_multiplied(operands[Gemm::a], gemm.transposes_a)),
        b_(as_multiplied(operands[Gemm::b], gemm.transposes_b)),
        addend_(gemm.beta.real() != 0 ? operands[Gemm::addend] : nullptr),
        allows_tf32_(gemm.allows_tf32 || ebb::cuda::allow_tf32()) {
    for (Array* factor : {&a_, &b_}) {
      if (uses_blas() && !suits_blas(*factor))
        *factor = dense_copy(*factor, factor->shape, row_major_order(factor->rank()), workspace);
    }
  }

  const Array& factor(bool is_first) const { return is_first ? a_ : b_; }

  /// With the tail in the same launch, if that can be.
  bool try_with(FusedGemm::Tail tail, const Array& result, const Array* second = nullptr,
                const Array* argument = nullptr) const {
    const bool has_vector = addend_ != nullptr && addend_->numel() < result.numel() + (result.shape[-2] == 1 ? 1 : 0);
    if ((tail == FusedGemm::Tail::none && !has_vector) || !uses_blas() || !is_fast_path_enabled(FastPath::epilogues))
      return false;
    const bool is_padded = gains_by_padding(a_, b_, result) && is_fast_path_enabled(FastPath::padded_products);
    return count(
        FastPath::epilogues,
        !is_padded && multiply_with_epilogue({gemm_, tail}, {{&a_, &b_, addend_, nullptr, argument}, {&result, second}},
                                             allows_tf32_));
  }

  void write_to(const Array& result) const {
    if (try_with(FusedGemm::Tail::none, result)) return;
    const Scalar beta = addend_ != nullptr ? gemm_.beta : 0;
    if (is_zero()) {  // not left to cuBLAS, whose gemv would not even apply beta
      if (addend_ == nullptr) return fill(0, result);
      return run(Map{MapOp::mul, result.dtype, beta}, {{addend_}, {&result}}, workspace_);
    }
    if (addend_ != nullptr && addend_->address != result.address) copy(*addend_, result);  // a plan may add in place
    if (!uses_blas()) return multiply_integers(a_, b_, result, gemm_.alpha.integer(), beta.integer());
    multiply_floats(a_, b_, result, gemm_.alpha.real(), beta.real(), allows_tf32_, workspace_);
  }

 private:
  bool is_zero() const { return a_.shape[-1] == 0 || gemm_.alpha.real() == 0; }
  bool uses_blas() const { return is_floating_point(a_.dtype) && !is_zero(); }

  const Gemm& gemm_;
  Workspace& workspace_;
  Array a_, b_;
  const Array* addend_;
  bool allows_tf32_;
};

}  // namespace

void run(const Gemm& gemm, const Operands& operands, Workspace& workspace) {
  Product(gemm, operands, workspace).write_to(operands[Gemm::result]);
}

void run(const FusedGemm& gemm, const Operands& operands, Workspace& workspace) {
  using Tail = FusedGemm::Tail;
  const Product product(gemm, operands, workspace);
  const Array& result = operands[Gemm::result];
  const Array* second = operands[FusedGemm::second];
  const Array* argument = operands[FusedGemm::argument];
  if (product.try_with(gemm.tail, result, second, argument)) return;

  const Array& plain = gemm.tail == Tail::gelu && second != nullptr ? *second : result;
  product.write_to(plain);
  if (gemm.tail == Tail::sum_a || gemm.tail == Tail::sum_b) {
    Reduce sum{ReduceOp::sum, {}};
    sum.dims.insert(gemm.tail == Tail::sum_a ? 1 : 0);
    return run(sum, {{&product.factor(gemm.tail == Tail::sum_a)}, {second}}, workspace);
  }
  const MapOp gelu = gemm.tail == Tail::gelu ? MapOp::gelu_tanh : MapOp::gelu_tanh_grad;
  run(Map{gemm.tail == Tail::relu ? MapOp::relu : gelu, result.dtype}, {{&plain, argument}, {&result}}, workspace);
}

}  // namespace ebb::detail::cuda
