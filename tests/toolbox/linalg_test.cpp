#include <cmath>
#include <ebb/tensor/linalg.hpp>

#include "support/layouts.hpp"
#include "toolbox/answers.hpp"

namespace ebb::test {
namespace {

using namespace linalg;

Tensor identity(const Tensor& like) { return eye(like.size(-1), {like.dtype()}).expand(like.shape()); }
bool has_orthonormal_columns(const Tensor& q, double tolerance) {
  const Tensor products = matmul(flipped(q), q);
  return matches(products, identity(products), tolerance);
}

void expect_answers(const Answers& answers, DType dtype, Layout layout) {
  const double tolerance = dtype == DType::f64 ? kTight : kTightF32;
  const auto expect = [&](const Tensor& actual, const std::string& name) {
    EXPECT_MATCHES(actual, answers[name].to(dtype), tolerance) << name;
  };
  const Tensor a = with_layout(answers["a"].to(dtype), layout);
  const Tensor b = with_layout(answers["b"].to(dtype), layout);
  // Past the rank, rounding errors decide the pivots and the reflectors.
  if (answers.prefix != "deficient") {
    const auto [P, L, U] = lu(a);
    expect(P, "p");
    expect(L, "l");
    expect(U, "u");
    expect(qr(a, {QrMode::r}).R, "r");
  }
  expect(svdvals(a), "s");
  expect(pinv(a), "pinv");
  expect(lstsq(a, b).solution, "lstsq");
  EXPECT_MATCHES(matrix_rank(a), answers["rank"]);
  const Tensor gram = matmul(flipped(a), a);
  expect(eigvalsh(tril(gram)), "eigenvalues");
  expect(eigh(triu(gram), {.upper = true}).eigenvalues, "eigenvalues");
  expect(cholesky(tril(gram) + identity(gram)), "cholesky");
  expect(flipped(cholesky(triu(gram) + identity(gram), {.upper = true})), "cholesky");
  if (answers.has("norms")) {
    Tensors norms{matrix_norm(a), matrix_norm(a, MatrixNorm::nuc)};
    for (const double order : {1.0, 2.0, HUGE_VAL})
      norms.insert(norms.end(), {matrix_norm(a, order), matrix_norm(a, -order)});
    expect(stack(norms), "norms");
  }
  if (answers.has("det")) {
    expect(det(a), "det");
    expect(stack({slogdet(a).sign, slogdet(a).logabsdet}), "slogdet");
  }
  if (answers.has("inv")) {
    expect(inv(a), "inv");
    expect(solve(a, b), "solve");
  }
}

TEST(Linalg, MatchesNumPyAndSciPy) {
  for (const char* name : {"square", "tall", "wide", "one", "deficient", "zero", "empty", "no_rows", "no_columns"}) {
    SCOPED_TRACE(name);
    for (const Layout layout : kLayouts) {
      for (const DType dtype : {DType::f64, DType::f32}) expect_answers({name}, dtype, layout);
    }
  }
}

TEST(Linalg, FactorsMultiplyBackOnAnyShape) {
  manual_seed(1);
  for (const Shape& shape :
       std::vector<Shape>{{1, 1}, {7, 1}, {1, 7}, {2, 3, 6, 4}, {3, 4, 6}, {70, 45}, {0, 3, 3}, {2, 0, 3}, {2, 3, 0}}) {
    SCOPED_TRACE(to_string(shape));
    const Tensor a = draw(shape);
    const int64_t k = std::min(shape[-2], shape[-1]);
    const auto [P, L, U] = lu(a);
    EXPECT_MATCHES(matmul(P, matmul(L, U)), a, kTight);
    for (const bool is_full : {false, true}) {
      const auto [Q, R] = qr(a, {is_full ? QrMode::complete : QrMode::reduced});
      EXPECT_MATCHES(matmul(Q, triu(R)), a, kTight);
      const auto [left, S, Vh] = svd(a, {is_full});
      EXPECT_MATCHES(matmul(left.slice(-1, 0, k) * S.unsqueeze(-2), Vh.slice(-2, 0, k)), a, kTight);
      EXPECT_EQ(Q.size(-1) + left.size(-1) + Vh.size(-2), is_full ? 2 * shape[-2] + shape[-1] : 3 * k);
      for (const Tensor& vectors : {Q, left, flipped(Vh)}) EXPECT_TRUE(has_orthonormal_columns(vectors, kTight));
    }
    const Tensor gram = matmul(flipped(a), a);
    const auto [values, vectors] = eigh(gram);
    EXPECT_MATCHES(matmul(gram, vectors), vectors * values.unsqueeze(-2), kTight);
    EXPECT_MATCHES(matmul(a, matmul(pinv(a), a)), a, kTight);
  }
}

TEST(Linalg, SolutionsSatisfyTheirSystemsAndBroadcast) {
  manual_seed(2);
  for (const int64_t n : {0, 1, 2, 5, 40}) {
    const Tensor a = draw({2, 1, n, n}) + 3 * std::sqrt(n) * eye(n, {DType::f64});
    const Tensor b = draw({3, n, 4});
    const Tensor all = b.expand({2, 3, n, 4});
    EXPECT_MATCHES(matmul(a, solve(a, b)), all, kTight);
    EXPECT_MATCHES(matmul(solve(a, flipped(b), {.left = false}), a), flipped(all), kTight);
    const Tensor vectors = draw({2, 1, n});
    EXPECT_MATCHES(matmul(a, solve(a, vectors).unsqueeze(-1)).squeeze(-1), vectors, kTight);
    const auto [LU, pivots, info] = lu_factor(a);
    EXPECT_MATCHES(matmul(flipped(a), lu_solve(LU, pivots, b, {.adjoint = true})), all, kTight);
    for (const Tensor& stored : {a, flipped(a)}) {
      EXPECT_MATCHES(matmul(triu(stored), solve_triangular(stored, b, {.upper = true})), all, kTight);
      EXPECT_MATCHES(matmul(solve_triangular(stored, flipped(b), {.upper = false, .left = false}), tril(stored)),
                     flipped(all), kTight);
    }
  }
}

TEST(Linalg, LeastSquaresReportsItsFit) {
  const Tensor a = tensor({{1., 0.}, {1., 1.}, {1., 2.}});
  const Lstsq line = lstsq(a, tensor({0., 2., 1.}));
  EXPECT_MATCHES(line.solution, tensor({0.5, 0.5}), kTight);
  EXPECT_MATCHES(line.residuals, tensor({1.5}), kTight);
  EXPECT_EQ(line.rank.item<int>(), 2);
  const Tensor x = linspace(20, 200, 100'000);
  EXPECT_MATCHES(lstsq(stack({ones_like(x), x}, 1), 30 + 2 * x).solution, tensor({30.F, 2.F}), 1e-3);
  EXPECT_EQ(lstsq(stack({x, x * 3}, 1), x).rank.item<int>(), 1);
  EXPECT_EQ(lstsq(a, a, {.rcond = 0.5}).rank.item<int>(), 1);
  EXPECT_EQ(matrix_rank(diag(tensor({1., 1e-20, 0.})), {.atol = 1e-30}).item<int>(), 2);
}

TEST(Linalg, RandomizedSvdFindsTheLeadingPart) {
  manual_seed(3);
  const Tensor values = logspace(0, -14, 30, {.dtype = DType::f64});
  const Tensor a = matmul(qr(draw({2, 80, 30})).Q * values, flipped(qr(draw({50, 30})).Q));
  for (const Tensor& matrices : {a, flipped(a)}) {
    const auto [U, S, Vh] = randomized_svd(matrices, 20, {.n_oversamples = 5});
    EXPECT_MATCHES(S / values.slice(0, 0, 20), ones({2, 20}, {DType::f64}), 1e-6);
    EXPECT_MATCHES(matmul(U * S.unsqueeze(-2), Vh), matrices, 1e-9);
  }
  EXPECT_MATCHES(randomized_svd(zeros({4, 3}), 3).S, zeros({3}));
}

TEST(Linalg, AnErrorNamesThePlaceInTheBatch) {
  const Tensor a = repeat(eye(2), {2, 3, 1, 1});
  a[1][2][1][1] = 0;
  const auto [LU, pivots, info] = lu_factor(a);
  EXPECT_MATCHES(info, tensor({{0, 0, 0}, {0, 0, 2}}));
  const std::string singular = "the matrix at [1, 2] is singular";
  EXPECT_REFUSED(inv(a), "inv: " + singular);
  EXPECT_REFUSED(solve(a, ones({2})), singular);
  EXPECT_REFUSED(lu_solve(lu_factor(a).LU, lu_factor(a).pivots, eye(2)), singular);
  EXPECT_REFUSED(solve_triangular(a, eye(2), {.upper = true}), singular);
  EXPECT_REFUSED(cholesky(a), "the matrix at [1, 2] is not positive definite, from its leading minor of order 2");
  EXPECT_REFUSED(inv(a[1][2]), "inv: the matrix is singular");
}

TEST(Linalg, NanIsRefusedOrPassedOn) {
  for (const float bad : {NAN, INFINITY}) {
    const Tensor a = repeat(eye(30), {2, 1, 1});
    a[1][20][3] = bad;
    const std::string problem = "the matrix at [1] has NaN or an infinity";
    EXPECT_REFUSED(svd(a), problem);
    EXPECT_REFUSED(eigh(a), problem);
    EXPECT_REFUSED(cholesky(a), problem);
    EXPECT_REFUSED(lstsq(a, a), problem);
    EXPECT_REFUSED(randomized_svd(a, 2), problem);
    EXPECT_MATCHES(eigvalsh(a, {.upper = true}), ones({2, 30}));
    EXPECT_FALSE(all(isfinite(qr(a).R)).item<bool>());
  }
  EXPECT_TRUE(all(isnan(inv(full({3, 3}, NAN)))).item<bool>());
  EXPECT_TRUE(isnan(det(full({3, 3}, NAN))).item<bool>());
}

TEST(Linalg, BadArgumentsAreNamed) {
  EXPECT_REFUSED(inv(ones({2, 3})), "inv: expected square matrices, got shape [2, 3]");
  EXPECT_REFUSED(svd(ones({2})), "expected matrices");
  EXPECT_REFUSED(det(eye(2, {DType::i64})), "expected f32 or f64, got i64");
  EXPECT_REFUSED(solve(eye(2), ones({3, 1})), "cannot solve A X = B for A of [2, 2] and B of [3, 1]: 2 != 3");
  EXPECT_REFUSED(solve(eye(2), eye(2, {DType::f64})), "one dtype");
  EXPECT_REFUSED(lu_solve(eye(2), tensor({0, 1}), eye(2)), "has a pivot that is no row's number");
  EXPECT_REFUSED(matrix_norm(eye(2), 3), "the order must be");
  EXPECT_REFUSED(svdvals(ones({1, 1}).expand({30'000, 30'000})), "the shorter side may be up to 20000");
  EXPECT_REFUSED(qr(ones({1, 1}).expand({50'000, 1}), {QrMode::complete}), "may have up to 2147483647 elements");
}

TEST(Linalg, AutocastChangesNothing) {
  const Tensor a = randn({5, 3});
  const Tensor expected = pinv(a);
  const Autocast autocast;
  EXPECT_MATCHES(pinv(a), expected);
}

}  // namespace
}  // namespace ebb::test
