// Like all rules, these are written in differentiable operations. The engine sums over broadcast batches.

#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/linalg/calls.hpp>
#include <ebb/tensor/linalg/rules.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/matrices.hpp>
#include <ebb/tensor/primitives/backward.hpp>
#include <ebb/tensor/primitives/linalg_routines.hpp>
#include <limits>

namespace ebb::detail::rules {
namespace {

using namespace routine;

constexpr Triangle kUpper{.upper = true};
constexpr Triangle kLower{.upper = false};

Tensor upstream_or_zeros(const Backward& pass, Output output) {
  return pass.upstream(output).defined() ? pass.upstream(output) : zeros_like(pass[output]);
}

Tensor as_factor(const Tensor& per_matrix) { return per_matrix.unsqueeze(-1).unsqueeze(-1); }
Tensor skew(const Tensor& x) { return x - transposed(x); }

/// values[j] - values[i], with ones on the diagonal.
Tensor gaps(const Tensor& values) {
  return values.unsqueeze(-2) - values.unsqueeze(-1) + eye(values.size(-1), {values.dtype()});
}

/// Of the matrix that the stored one stands for, in A X = B or Aᵀ X = B.
Tensor gradient_of_system(const Tensor& of_b, const Tensor& x, bool is_transposed) {
  return -(is_transposed ? matmul(x, transposed(of_b)) : matmul(of_b, transposed(x)));
}

/// det(A) A⁻ᵀ. That is continuous, so a pivot of 0 may give way to one that is too small to matter.
Tensor cofactors(const Tensor& factors, const Tensor& pivots) {
  if (factors.numel() == 0) return factors;
  const Tensor wide = factors.to(DType::f64);
  const Tensor identities = identities_like(wide);
  const Tensor sizes = abs(triu(wide));
  const Tensor smallest = amin(where(sizes == 0, amax(sizes, {-2, -1}, {true}), sizes), {-2, -1}, {true});
  const Tensor tiny = maximum(smallest * std::numeric_limits<double>::epsilon(), 0x1p-500);
  const Tensor regular = wide + where(wide == 0, identities * tiny, 0);
  return solve_factored({}, regular, pivots, identities * as_factor(determinants(regular, pivots)), true)
      .to(factors.dtype());
}

/// Unlike the first derivative of det, the second needs an inverse.
void of_cofactors(const Linalg& /*call*/, Backward& pass) {
  const Tensor c = pass[WithRule::result];
  const Tensor& g = pass.upstream();
  refuse_where(linalg::lu_factor(pass[WithRule::a].detach()).info != 0, "det",
               "is singular, and has only a first derivative here");
  const Tensor inverse = transposed(linalg::inv(pass[WithRule::a]));
  pass.set_gradient(WithRule::a,
                    sum(g * c, {-2, -1}, {.keepdim = true}) * inverse - matmul(matmul(c, transposed(g)), inverse));
}

Tensor gradient_of_tall_pinv(const Tensor& a, const Tensor& p, const Tensor& g) {
  const Tensor pt = transposed(p);
  const Tensor off_range = matmul(transposed(g), matmul(p, pt));
  const Tensor off_rows = matmul(pt, matmul(p, transposed(g)));
  return off_range - matmul(a, matmul(p, off_range)) + off_rows - matmul(off_rows, matmul(p, a)) -
         matmul(pt, matmul(g, pt));
}

}  // namespace

/// The square block in the corner, and then what a tall or a wide matrix has beside it.
void lu(const Linalg& /*call*/, Backward& pass) {
  constexpr std::string_view kOp = "the gradient of lu";
  const Tensor factors = pass[Lu::factors];
  const Tensor& g = pass.upstream();
  const int64_t k = std::min(factors.size(-2), factors.size(-1));
  const auto corner = [k](const Tensor& x) { return x.slice(-2, 0, k).slice(-1, 0, k); };
  const auto [l, u] = unpack_lu(corner(factors));
  const auto by_lt = [&, lt = transposed(l)](const Tensor& x) { return divide_left(kOp, lt, {true, true}, x); };
  const auto by_ut = [&, ut = transposed(u)](const Tensor& x) { return divide_right(kOp, x, ut, kLower); };
  const bool is_tall = factors.size(-2) > k;
  const int64_t dim = is_tall ? -2 : -1;
  const Tensor rest = transposed(factors.slice(dim, k));
  const Tensor of_rest = is_tall ? by_ut(g.slice(dim, k)) : by_lt(g.slice(dim, k));
  const Tensor of_l = tril(is_tall ? corner(g) : corner(g) - matmul(of_rest, rest), -1);
  const Tensor of_u = triu(is_tall ? corner(g) - matmul(rest, of_rest) : corner(g));
  const Tensor inner = tril(matmul(transposed(l), of_l), -1) + triu(matmul(of_u, transposed(u)));
  pass.set_gradient(Lu::a, permute_rows(pass[Lu::pivots], cat({by_lt(by_ut(inner)), of_rest}, dim)));
}

void lu_solve(const Linalg& call, Backward& pass) {
  const Tensor of_b = solve_factored(pass[LuSolve::a], pass[LuSolve::factors], pass[LuSolve::pivots], pass.upstream(),
                                     !call.transposed);
  pass.set_gradient(LuSolve::b, of_b);
  if (pass.wants(LuSolve::a))
    pass.set_gradient(LuSolve::a, gradient_of_system(of_b, pass[LuSolve::x], call.transposed));
}

void solve_triangular(const Linalg& call, Backward& pass) {
  const Tensor a = pass[SolveTriangular::a];
  const Tensor of_b = divide_left(call.name, call.transposed ? a : transposed(a),
                                  {call.upper == call.transposed, call.unitriangular}, pass.upstream());
  pass.set_gradient(SolveTriangular::b, of_b);
  if (!pass.wants(SolveTriangular::a)) return;
  const Tensor whole = gradient_of_system(of_b, pass[SolveTriangular::x], call.transposed);
  const int64_t edge = call.unitriangular ? 1 : 0;
  pass.set_gradient(SolveTriangular::a, call.upper ? triu(whole, edge) : tril(whole, -edge));
}

/// As in PyTorch, the gradient is symmetric.
void cholesky(const Linalg& call, Backward& pass) {
  const Tensor l = pass[Cholesky::l];
  const Tensor lower = tril(matmul(transposed(l), pass.upstream()));
  const Tensor inner = (lower + transposed(tril(lower, -1))) / 2;
  pass.set_gradient(Cholesky::a,
                    divide_right(call.name, divide_left(call.name, transposed(l), kUpper, inner), l, kLower));
}

void qr(const Linalg& /*call*/, Backward& pass) {
  constexpr std::string_view kOp = "the gradient of qr";
  const Tensor r = pass[Qr::r];
  const Tensor q = pass[Qr::q];
  check(r.size(-2) <= r.size(-1), kOp, "a complete Q of more rows than columns has none; use QrMode::reduced");
  const Tensor of_r = upstream_or_zeros(pass, Qr::r);
  const Tensor of_q = upstream_or_zeros(pass, Qr::q);
  const Tensor mixed = matmul(of_r, transposed(r)) - matmul(transposed(q), of_q);
  if (r.size(-2) == r.size(-1)) {
    const Tensor symmetric = triu(mixed) + transposed(triu(mixed, 1));
    pass.set_gradient(Qr::a, divide_right(kOp, of_q + matmul(q, symmetric), transposed(r), kLower));
    return;
  }
  const int64_t k = r.size(-2);
  const Tensor left = divide_right(kOp, matmul(q, tril(skew(-mixed))), transposed(r.slice(-1, 0, k)), kLower);
  pass.set_gradient(Qr::a, matmul(q, of_r) + cat({left, zeros_like(r.slice(-1, k))}, -1));
}

void eigh(const Linalg& /*call*/, Backward& pass) {
  const Tensor v = pass[Eigh::vectors];
  Tensor scaled = v * upstream_or_zeros(pass, Eigh::values).unsqueeze(-2);
  if (pass.upstream(Eigh::vectors).defined())
    scaled =
        scaled + matmul(v, skew(matmul(transposed(v), pass.upstream(Eigh::vectors))) / (2 * gaps(pass[Eigh::values])));
  pass.set_gradient(Eigh::a, matmul(scaled, transposed(v)));
}

void svd(const Linalg& /*call*/, Backward& pass) {
  const Tensor s = pass[Svd::s];
  const int64_t k = s.size(-1);
  const Tensor u = pass[Svd::u].slice(-1, 0, k);
  const Tensor vh = pass[Svd::vh].slice(-2, 0, k);
  const Tensor of_s = upstream_or_zeros(pass, Svd::s);
  if (!pass.upstream(Svd::u).defined() && !pass.upstream(Svd::vh).defined()) {
    pass.set_gradient(Svd::a, matmul(u * of_s.unsqueeze(-2), vh));
    return;
  }
  const Tensor of_u = upstream_or_zeros(pass, Svd::u).slice(-1, 0, k);
  const Tensor of_vh = upstream_or_zeros(pass, Svd::vh).slice(-2, 0, k);
  const Tensor turns =
      skew(matmul(transposed(u), of_u)) * s.unsqueeze(-2) + s.unsqueeze(-1) * skew(matmul(vh, transposed(of_vh)));
  Tensor left = matmul(u, turns / gaps(s * s) + diag_embed(of_s));
  // On the longer side, the vectors can also leave the space that they span.
  if (u.size(-2) > k && pass.upstream(Svd::u).defined())
    left = left + (of_u - matmul(u, matmul(transposed(u), of_u))) / s.unsqueeze(-2);
  Tensor of_a = matmul(left, vh);
  if (vh.size(-1) > k && pass.upstream(Svd::vh).defined())
    of_a = of_a + matmul(u, (of_vh - matmul(matmul(of_vh, transposed(vh)), vh)) / s.unsqueeze(-1));
  pass.set_gradient(Svd::a, of_a);
}

void det(const Linalg& call, Backward& pass) {
  const Tensor slopes = with_rule(call.name, of_cofactors,
                                  {cofactors(pass[WithRule::factors], pass[WithRule::pivots]), pass[WithRule::a]});
  pass.set_gradient(WithRule::a, as_factor(pass.upstream()) * slopes);
}

void logabsdet(const Linalg& /*call*/, Backward& pass) {
  const Tensor a = pass[WithRule::a];
  pass.set_gradient(WithRule::a,
                    as_factor(pass.upstream()) *
                        solve_factored(a, pass[WithRule::factors], pass[WithRule::pivots], identities_like(a), true));
}

/// Golub and Pereyra (1973), for changes that keep the rank. No product here is a square of the longer side.
void pinv(const Linalg& /*call*/, Backward& pass) {
  const Tensor a = pass[WithRule::a];
  const Tensor p = pass[WithRule::result];
  const Tensor& g = pass.upstream();
  pass.set_gradient(WithRule::a, a.size(-2) >= a.size(-1)
                                     ? gradient_of_tall_pinv(a, p, g)
                                     : transposed(gradient_of_tall_pinv(transposed(a), transposed(p), transposed(g))));
}

}  // namespace ebb::detail::rules
