// What rests on LU factors and on triangles.

#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/linalg/calls.hpp>
#include <ebb/tensor/linalg/lapack.hpp>
#include <ebb/tensor/linalg/rules.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/rearranging.hpp>

namespace ebb::linalg {

using namespace detail;

namespace {

LuFactors factor(std::string_view op, const Tensor& A) {
  check_matrices(op, A);
  if (A.size(-2) != A.size(-1)) check_on_cpu(op, A);
  const Shape batch = batch_of(A.shape());
  const TensorOptions integers{DType::i32, A.device()};
  LuFactors result{new_matrices(A, A.shape()), empty(with_sizes(batch, {std::min(A.size(-2), A.size(-1))}), integers),
                   zeros(batch, integers)};
  dispatch(Linalg{op, lapack::lu, rules::lu, DeviceRoutine::lu}, {A}, {result.LU, result.pivots, result.info});
  return result;
}

Tensor solve_checked(std::string_view op, const Tensor& A, const Tensor& B, bool is_transposed) {
  const auto [factors, pivots, info] = factor(op, A.detach());
  refuse_where(info != 0, op, "is singular");
  return solve_factored(A, factors, pivots, B, is_transposed);
}

/// The form through which the factors get their gradient.
Tensor solve_by_triangles(const Tensor& factors, const Tensor& pivots, const Tensor& B, bool is_transposed) {
  constexpr std::string_view kOp = "lu_solve with a gradient for LU";
  const Triangle lower{.upper = false, .unitriangular = true};
  if (!is_transposed)
    return divide_left(kOp, factors, {true}, divide_left(kOp, factors, lower, permute_rows(pivots, B, true)));
  return permute_rows(pivots,
                      transposed(divide_right(kOp, divide_right(kOp, transposed(B), factors, {true}), factors, lower)));
}

}  // namespace

LuFactors lu_factor(const Tensor& A) { return factor("lu_factor", A); }

Lu lu(const Tensor& A) {
  const auto [factors, pivots, info] = factor("lu", A);
  const auto [L, U] = unpack_lu(factors);
  return {permute_rows(pivots, eye(A.size(-2), {A.dtype(), A.device()})), L, U};
}

Tensor lu_solve(const Tensor& LU, const Tensor& pivots, const Tensor& B, const LuSolveOptions& options) {
  check_square("lu_solve", LU);
  check_system("lu_solve", LU, B, options.left);
  if (!options.left) return transposed(lu_solve(LU, pivots, transposed(B), {.adjoint = !options.adjoint}));
  const Shape expected = with_sizes(batch_of(LU.shape()), {LU.size(-1)});
  check(pivots.dtype() == DType::i32 && pivots.shape() == expected, "lu_solve", "expected pivots of i32", expected,
        ", got ", pivots.dtype(), pivots.shape());
  refuse_where(any((pivots < 1) | (pivots > LU.size(-1)), -1), "lu_solve",
               "has a pivot that is no row's number, from 1");
  refuse_where(any(diagonal(LU, 0, -2, -1) == 0, -1), "lu_solve", "is singular");
  return is_recorded({LU}) ? solve_by_triangles(LU, pivots, B, options.adjoint)
                           : solve_factored({}, LU, pivots, B, options.adjoint);
}

Tensor solve(const Tensor& A, const Tensor& B, const SolveOptions& options) {
  check_square("solve", A);
  const bool is_vector = options.left ? holds_vectors(B, A) : B.dim() == 1;
  const Tensor columns = is_vector ? B.unsqueeze(-1) : B;
  check_system("solve", A, columns, options.left || is_vector);
  if (is_vector) return solve_checked("solve", A, columns, !options.left).squeeze(-1);
  return options.left ? solve_checked("solve", A, B, false)
                      : transposed(solve_checked("solve", A, transposed(B), true));
}

Tensor solve_triangular(const Tensor& A, const Tensor& B, const SolveTriangularOptions& options) {
  constexpr std::string_view kOp = "solve_triangular";
  check_square(kOp, A);
  check_system(kOp, A, B, options.left);
  const Triangle triangle{options.upper, options.unitriangular};
  return options.left ? divide_left(kOp, A, triangle, B) : divide_right(kOp, B, A, triangle);
}

Tensor inv(const Tensor& A) {
  check_square("inv", A);
  return solve_checked("inv", A, identities_like(A), false);
}

Tensor det(const Tensor& A) {
  check_square("det", A);
  const auto [factors, pivots, info] = factor("det", A.detach());
  return with_rule("det", rules::det, {determinants(factors, pivots), A, factors, pivots});
}

Slogdet slogdet(const Tensor& A) {
  check_square("slogdet", A);
  const auto [factors, pivots, info] = factor("slogdet", A.detach());
  const Tensor logarithm = sum(log(abs(diagonal(factors, 0, -2, -1))), -1);
  return {determinants(sign(factors), pivots), with_rule("slogdet", rules::logabsdet, {logarithm, A, factors, pivots})};
}

}  // namespace ebb::linalg
