// What rests on singular values.

#include <cmath>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/linalg/calls.hpp>
#include <ebb/tensor/linalg/rules.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::linalg {

using namespace detail;

namespace {

/// Without a cap, 100,000 rows of f32 would lose whatever is below 1% of the largest singular value.
double default_rtol(const Tensor& A) {
  return epsilon_of(A.dtype()) * std::min(static_cast<double>(std::max(A.size(-2), A.size(-1))), 256.0);
}

/// Which singular values of A count.
Tensor significant(std::string_view op, const Tensor& S, const Tensor& A, const RankOptions& options) {
  const double rtol = options.rtol.value_or(options.atol > 0 ? 0 : default_rtol(A));
  check(rtol >= 0 && options.atol >= 0, op, "a tolerance must be 0 or more");
  return S > maximum(S.detach().slice(-1, 0, 1) * rtol, options.atol);
}

/// V S⁺, without a gradient.
Tensor scaled_right_vectors(const Svd& parts, const Tensor& is_kept) {
  return transposed(parts.Vh.detach()) * where(is_kept, 1 / parts.S.detach(), 0).unsqueeze(-2);
}

Tensor pseudo_inverse(const Tensor& A, const Svd& parts, const Tensor& is_kept) {
  return with_rule("pinv", rules::pinv,
                   {matmul(scaled_right_vectors(parts, is_kept), transposed(parts.U.detach())), A});
}

Tensor shaped_as_asked(const Tensor& norms, const ReduceOptions& options) {
  return options.keepdim ? norms.unsqueeze(-1).unsqueeze(-1) : norms;
}

}  // namespace

Tensor matrix_rank(const Tensor& A, const RankOptions& options) {
  return sum(significant("matrix_rank", decompose("matrix_rank", A.detach(), SingularVectors::none).S, A, options), -1);
}

Tensor pinv(const Tensor& A, const RankOptions& options) {
  const Autocast off({.enabled = false});
  const Svd parts = decompose("pinv", A.detach(), SingularVectors::reduced);
  return pseudo_inverse(A, parts, significant("pinv", parts.S, A, options));
}

Lstsq lstsq(const Tensor& A, const Tensor& B, const LstsqOptions& options) {
  check_matrices("lstsq", A);
  const bool is_vector = holds_vectors(B, A);
  const Tensor columns = is_vector ? B.unsqueeze(-1) : B;
  check_system("lstsq", A, columns, true);
  const Autocast off({.enabled = false});
  const Svd parts = decompose("lstsq", A, SingularVectors::reduced);
  const Tensor is_kept = significant("lstsq", parts.S, A, {.rtol = options.rcond});
  // Applying the factors in turn leaves smaller residuals. Only the whole inverse has a gradient at every rank.
  const Tensor X = is_recorded({A})
                       ? matmul(pseudo_inverse(A, parts, is_kept), columns)
                       : matmul(scaled_right_vectors(parts, is_kept), matmul(transposed(parts.U), columns));
  const Tensor errors = matmul(A, X) - columns;
  return {is_vector ? X.squeeze(-1) : X, sum(errors * errors, -2), sum(is_kept, -1), parts.S};
}

Tensor matrix_norm(const Tensor& A, MatrixNorm ord, const ReduceOptions& options) {
  if (ord == MatrixNorm::nuc)
    return shaped_as_asked(sum(decompose("matrix_norm", A, SingularVectors::none).S, -1), options);
  check_matrices("matrix_norm", A);
  return norm(A, 2, {-2, -1}, options);
}

Tensor matrix_norm(const Tensor& A, double ord, const ReduceOptions& options) {
  check_matrices("matrix_norm", A);
  check(std::abs(ord) == 1 || std::abs(ord) == 2 || std::isinf(ord), "matrix_norm",
        "the order must be 1, 2, infinity or the negative of one of them, got ", ord);
  const Tensor sizes = std::abs(ord) == 2 ? decompose("matrix_norm", A, SingularVectors::none).S
                                          : sum(abs(A), std::isinf(ord) ? -1 : -2);
  if (ord > 0) return shaped_as_asked(sizes.size(-1) > 0 ? amax(sizes, -1) : sum(sizes, -1), options);
  check(sizes.size(-1) > 0, "matrix_norm", "shape ", A.shape(), " has no norm of the order ", ord);
  return shaped_as_asked(amin(sizes, -1), options);
}

}  // namespace ebb::linalg
