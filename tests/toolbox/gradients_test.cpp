#include <cmath>
#include <ebb/ml/statistics.hpp>
#include <ebb/tensor/linalg.hpp>

#include "toolbox/answers.hpp"

namespace ebb::test {
namespace {

using namespace linalg;
using Call = Tensors (*)(const Tensor& a, const Tensor& b);

Tensor positive(const Tensor& a) { return matmul(a, flipped(a)) + eye(a.size(-2), {a.dtype()}); }
Tensor symmetric(const Tensor& a) { return a + flipped(a); }
Tensor by_factors(const Tensor& a, const Tensor& b, bool left) {
  const LuFactors factors = lu_factor(a);
  return lu_solve(factors.LU, factors.pivots, b, {.left = left});
}
Tensors unsigned_parts(const Svd& parts) { return {pow(parts.U, 2), parts.S, pow(parts.Vh, 2)}; }

#define CALL(...) [](const Tensor& a, [[maybe_unused]] const Tensor& b) -> Tensors { return __VA_ARGS__; }

// As in tests/fixtures/toolbox.py.
const std::map<std::string, Call>& calls() {
  // clang-format off
  static const std::map<std::string, Call> all{
    {"solve", CALL({solve(a, b)})},
    {"solve_right", CALL({solve(a, flipped(b), {.left = false})})},
    {"solve_vector", CALL({solve(a, b.select(1, 0))})},
    {"inv", CALL({inv(a)})},
    {"upper", CALL({solve_triangular(a, b, {.upper = true})})},
    {"unit_lower_right", CALL({solve_triangular(a, flipped(b), {.upper = false, .left = false, .unitriangular = true})})},
    {"lu_solve", CALL({by_factors(a, b, true)})},
    {"lu_solve_right", CALL({by_factors(a, flipped(b), false)})},
    {"det", CALL({det(a)})},
    {"slogdet", CALL({slogdet(a).logabsdet})},
    {"cholesky", CALL({cholesky(positive(a)), cholesky(positive(a), {.upper = true})})},
    {"eigh", CALL({eigh(symmetric(a)).eigenvalues, pow(eigh(symmetric(a), {.upper = true}).eigenvectors, 2)})},
    {"eigvalsh", CALL({eigvalsh(symmetric(a))})},
    {"lu", CALL({lu(a).L, lu(a).U})},
    {"qr", CALL({qr(a).Q, qr(a, {QrMode::r}).R})},
    {"svd", CALL(unsigned_parts(svd(a, {.full_matrices = false})))},
    {"svdvals", CALL({svdvals(a)})},
    {"pinv", CALL({pinv(a)})},
    {"lstsq", CALL({lstsq(a, b.unsqueeze(0)).solution})},
    {"norms", CALL({matrix_norm(a), matrix_norm(a, MatrixNorm::nuc), matrix_norm(a, 1), matrix_norm(a, -2), matrix_norm(a, INFINITY)})},
  };
  // clang-format on
  return all;
}

constexpr GradcheckOptions kStrict{.atol = 1e-6, .rtol = 1e-5};

void expect_gradients(Call call, const Tensors& values, const Answers& answers) {
  const auto f = [call](const Tensors& x) {
    Tensors parts = call(x[0], x[1]);
    for (Tensor& part : parts) part = part.flatten();
    return cat(parts);
  };
  const auto outcome = [&](const Tensors& x) {
    const Tensors inputs{variable(x[0]), variable(x[1])};
    const Tensor y = f(inputs);
    (y + 0 * sum(inputs[1])).backward(cos(arange(y.numel(), {y.dtype()})));
    return Tensors{y.detach(), inputs[0].grad(), inputs[1].grad()};
  };
  const Tensors expected{answers["y"], answers["da"], answers["db"]};
  const auto step = capture(outcome);
  for (int i = 0; i < 2; ++i) step(Tensors{flip(values[0], {0, 1}), values[1] * 2});
  const Tensors eager = outcome(values);
  const Tensors replayed = step(Tensors{values[0].clone(), values[1].clone()});
  const Tensors narrow = outcome({values[0].to(DType::f32), values[1].to(DType::f32)});
  EXPECT_EQ(step.stats().replays, 2);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_MATCHES(eager[i], expected[i], kTight) << i;
    EXPECT_MATCHES(replayed[i], eager[i]) << i;
    EXPECT_MATCHES(narrow[i], expected[i].to(DType::f32), 10 * kTightF32) << i;
  }
  const Tensors inputs{variable(values[0]), variable(values[1])};
  EXPECT_TRUE(gradcheck(f, inputs, kStrict));
  EXPECT_TRUE(gradgradcheck(f, inputs, kStrict));
}

TEST(LinalgGradients, MatchPyTorchFiniteDifferencesAndTheirReplays) {
  for (const std::string shape : {"square", "tall", "wide"}) {
    const Answers inputs{"gradient/" + shape};
    for (const auto& [name, call] : calls()) {
      const Answers answers{inputs.prefix + "/" + name};
      SCOPED_TRACE(answers.prefix);
      if (shape == "square" || answers.has("y")) expect_gradients(call, {inputs["a"], inputs["b"]}, answers);
    }
  }
}

TEST(LinalgGradients, EmptyMatricesHaveEmptyOnes) {
  for (const Shape& shape : {Shape{2, 0, 0}, Shape{0, 2, 2}}) {
    for (const auto& [name, call] : calls()) {
      if (name == "norms") continue;  // which have no smallest value here
      const Tensor a = variable(draw(shape));
      sum(call(a, draw({shape[-1], 3}))[0]).backward();
      EXPECT_EQ(a.grad().shape(), shape) << name;
    }
  }
}

TEST(LinalgGradients, TheDeterminantHasOneAtSingularMatrices) {
  const auto f = [](const Tensors& x) { return det(x[0]); };
  for (const Tensor& a : {tensor({{1., 2.}, {2., 4.}}), tensor({{0., 1., 0.}, {0., 0., 1.}, {0., 0., 0.}}),
                          ones({3, 3}, {DType::f64}), zeros({3, 3}, {DType::f64}), zeros({1, 1}, {DType::f64})}) {
    EXPECT_TRUE(gradcheck(f, {variable(a)}, kStrict)) << a;
    EXPECT_REFUSED(gradgradcheck(f, {variable(a)}), "has only a first derivative");
  }
  const Tensor uneven = variable(diag(tensor({1e10, 1e-10, 0.})));
  EXPECT_MATCHES(grad(det(uneven), {uneven})[0], diag(tensor({0., 0., 1.})), kTight);
}

TEST(LinalgGradients, OfLowRankAndOfSketches) {
  manual_seed(0);
  EXPECT_TRUE(gradcheck([](const Tensors& x) { return pinv(matmul(x[0], x[1])); },
                        {variable(draw({5, 2})), variable(draw({2, 4}))}, kStrict));
  const auto sketch = [](const Tensors& x) {
    const LocalSeed seed(1);
    return randomized_svd(x[0], 2, {.n_oversamples = 1, .n_iter = 1}).S;
  };
  EXPECT_TRUE(gradcheck(sketch, {variable(draw({5, 4}))}, kStrict));
  EXPECT_REFUSED(sum(qr(variable(draw({3, 2})), {QrMode::complete}).Q).backward(), "use QrMode::reduced");
}

TEST(LinalgGradients, AReplayFindsASingularMatrix) {
  const auto step = capture([](const Tensor& a) { return inv(a); });
  for (int i = 0; i < 3; ++i) step(eye(2));
  EXPECT_REFUSED(step(ones({2, 2})), "is singular");
}

TEST(ToolboxGradients, OfDensitiesAndWeightedCounts) {
  manual_seed(0);
  const Tensors x{variable(draw({5})), variable(tensor(-0.3)), variable(tensor({0.8}))};
  EXPECT_TRUE(gradcheck([](const Tensors& t) { return ml::normal_pdf(t[0], t[1], t[2]); }, x, kStrict));
  EXPECT_TRUE(gradcheck([](const Tensors& t) { return ml::uniform_pdf(t[0], t[1], t[2]); }, x, kStrict));
  const Tensor values = draw({5});
  EXPECT_TRUE(
      gradcheck([&](const Tensors& t) { return histogram(values, 3, {.weight = exp(t[0]), .density = true}).hist; },
                {x[0]}, kStrict));
}

}  // namespace
}  // namespace ebb::test
