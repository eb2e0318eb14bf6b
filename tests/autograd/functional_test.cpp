#include <ebb/ebb.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(Jacobian, HasTheOutputsShapeAndThenTheInputs) {
  const Tensor matrix = arange(6.0, {DType::f64}).reshape({2, 3});
  const Tensor x = tensor({1.0, 2.0, 3.0});
  EXPECT_MATCHES(jacobian([&](const Tensor& v) { return matmul(matrix, v * v); }, x), matrix * 2 * x);
  const Tensors both = jacobian([](const Tensors& v) { return v[0] * 2; }, {x, matrix});
  EXPECT_MATCHES(both[0], 2 * eye(3, {DType::f64}));
  EXPECT_MATCHES(both[1], zeros({3, 2, 3}, {DType::f64}));
}

TEST(Hessian, IsDifferentiableAndZeroForALine) {
  const auto cubic = [](const Tensor& v) { return v[0] * v[0] * v[1]; };
  const Tensor x = variable(tensor({2.0, 3.0}));
  EXPECT_MATCHES(hessian(cubic, x), tensor({{6.0, 4.0}, {4.0, 0.0}}));
  EXPECT_FALSE(x.grad().defined());
  EXPECT_TRUE(gradcheck([&](const Tensors& v) { return hessian(cubic, v[0], {.create_graph = true}); }, {x}));
  EXPECT_MATCHES(hessian([](const Tensor& v) { return sum(v); }, x), zeros({2, 2}, {DType::f64}));
  EXPECT_REFUSED(hessian([](const Tensor& v) { return v; }, x), "one element");
}

TEST(Checkpoint, GivesTheSameGradientsWithDropoutAutocastAndParameters) {
  const nn::Sequential block(nn::Linear(4, 4), nn::Tanh(), nn::Dropout(), nn::Linear(4, 4));
  const Tensor input = randn({3, 4});
  const auto run = [&](bool recomputes) {
    manual_seed(1);
    Tensor x = input;
    {
      const Autocast autocast;
      for (int i = 0; i < 2; ++i) x = x + (recomputes ? checkpoint(std::ref(block), x) : block(x));
    }
    Tensors results = grad(sum(x * x), block.parameters());
    results.push_back(rand({2}));
    return results;
  };
  const Tensors expected = run(false);
  const Tensors actual = run(true);
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_MATCHES(actual[i], expected[i]) << i;
}

TEST(Checkpoint, KeepsNothingFromInsideAndHasSecondDerivatives) {
  const Tensor x = variable(tensor({0.5, -1.0}));
  std::weak_ptr<detail::Storage> inner;
  const auto f = [&](const Tensor& a, const Tensor& b) {
    const Tensor product = tanh(a * b);
    inner = detail::impl(product).storage;
    return Tensors{product * x, a};
  };
  const auto both = [&](const Tensors& v) { return cat(checkpoint(f, v[0], exp(v[0]))); };
  const Tensor y = sum(both({x}));
  EXPECT_TRUE(inner.expired());
  EXPECT_TRUE(gradcheck(both, {x}));
  EXPECT_TRUE(gradgradcheck(both, {x}));
  y.backward();
  EXPECT_REFUSED(y.backward(), "retain_graph");
}

TEST(Checkpoint, NoticesWhatHasChangedSince) {
  const Tensor weight = variable(ones({2}));
  Tensor x = weight * 2;
  const Tensor y = checkpoint([&] { return sum(x * x); });
  x = weight * 3;
  EXPECT_REFUSED(y.backward(), "used other tensors the second time");
  const Tensor z = checkpoint([&] { return sum(weight * weight); });
  weight.detach().fill_(5);
  EXPECT_REFUSED(z.backward(), "overwritten in place");

  nn::Sequential frozen(nn::Linear(2, 2), nn::Dropout());
  frozen.set_requires_grad(false);
  const Tensor trained = sum(checkpoint(std::ref(frozen), weight));
  frozen.eval();
  EXPECT_REFUSED(trained.backward(), "change its mode");
  const Tensor evaluated = sum(checkpoint(std::ref(frozen), weight));
  frozen.parameters()[0].fill_(5);
  EXPECT_REFUSED(evaluated.backward(), "overwritten in place");
  EXPECT_FALSE(checkpoint([&] { return Tensors{weight * 2, weight.detach()}; })[1].requires_grad());
}

TEST(Slices, ThatOverlapAddUpTheirGradientsWithoutTouchingTheSeed) {
  const Tensor x = variable(zeros({3}));
  const Tensor seed = ones({7});
  cat({x.slice(0, 1), x.slice(0, 0, 2), x}).backward(seed);
  EXPECT_MATCHES(x.grad(), tensor({2.F, 3.F, 2.F}));
  EXPECT_MATCHES(seed, ones({7}));
}

}  // namespace
}  // namespace ebb::test
