#include <cmath>
#include <ebb/ebb.hpp>
#include <thread>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(Backward, GradientsAccumulateUntilCleared) {
  const Tensor x = variable(tensor({1.F, 2.F}));
  EXPECT_FALSE(x.grad().defined());
  sum(x * x).backward();
  sum(x).backward();
  EXPECT_MATCHES(x.grad(), tensor({3.F, 5.F}));
  x.set_grad({});
  sum(x).backward();
  EXPECT_MATCHES(x.grad(), ones({2}));
  x.set_grad(ones({1}).expand({2}));
  sum(x).backward();
  EXPECT_MATCHES(x.grad(), full({2}, 2.0));
  EXPECT_REFUSED(x.set_grad(ones({3})), "expected f32[2] on cpu, got f32[3]");
}

TEST(Backward, GradientsShareNoMemory) {
  const Tensor a = variable(zeros({2}));
  const Tensor b = variable(zeros({2}));
  const Tensor seed = ones({2});
  for (int pass = 0; pass < 2; ++pass) (a + b + a).backward(seed);
  EXPECT_MATCHES(a.grad(), full({2}, 4.0));
  EXPECT_MATCHES(b.grad(), full({2}, 2.0));
  EXPECT_MATCHES(seed, ones({2}));
}

TEST(Backward, GradientsHaveTheirVariablesDtypeAndLayout) {
  const Tensor x = variable(ones({3, 2}).transpose(0, 1));
  sum(x.to(DType::f64) * tensor({1.0, 2.0, 3.0}) + x.to(DType::f16) + x.to(DType::i32)).backward();
  EXPECT_MATCHES(x.grad(), tensor({2.F, 3.F, 4.F}).expand({2, 3}));
  EXPECT_EQ(x.grad().strides(), x.strides());
}

TEST(Backward, RepeatedIndicesAddUp) {
  const Tensor x = variable(zeros({3}));
  gather(x, 0, tensor({2, 0, 2, 2})).backward(tensor({1.F, 10.F, 100.F, 1000.F}));
  EXPECT_MATCHES(x.grad(), tensor({10.F, 0.F, 1101.F}));
}

TEST(Backward, AnIndexChangedBehindItsBackIsStillChecked) {
  const Tensor index = tensor({1});
  const Tensor y = index_select(variable(zeros({3})), 0, index);
  index.data<int>()[0] = 1 << 30;
  EXPECT_REFUSED(y.backward(), "overwritten through a pointer");
}

TEST(Backward, BothOperandsBroadcast) {
  const Tensor a = variable(zeros({2, 1}));
  const Tensor b = variable(zeros({3}));
  (a + b).backward(tensor({{1.F, 2.F, 3.F}, {4.F, 5.F, 6.F}}));
  EXPECT_MATCHES(a.grad(), tensor({{6.F}, {15.F}}));
  EXPECT_MATCHES(b.grad(), tensor({5.F, 7.F, 9.F}));
}

TEST(Backward, ADeepGraphIsWalkedAndFreedWithoutRecursion) {
  const Tensor x = variable(tensor(0.F));
  for (const bool is_transposed : {true, false}) {
    Tensor y = x;
    for (int i = 0; i < 200'000; ++i) y = is_transposed ? y + 1 : y * y;
    if (is_transposed) y.backward();
  }
  EXPECT_EQ(x.grad().item<float>(), 1);
}

TEST(Backward, KinksFollowPyTorch) {
  const auto gradient = [](const Tensor& values, const std::function<Tensor(const Tensor&)>& f) {
    const Tensor x = variable(values);
    return grad(sum(f(x)), {x})[0];
  };
  const Tensor ties = tensor({7.F, 1.F, 7.F});
  EXPECT_MATCHES(gradient(ties, [](const Tensor& x) { return max(x); }), tensor({0.5F, 0.F, 0.5F}));
  EXPECT_MATCHES(gradient(ties, [](const Tensor& x) { return max(x, 0).values; }), tensor({1.F, 0.F, 0.F}));
  EXPECT_MATCHES(
      gradient(zeros({1}), [](const Tensor& x) { return relu(x) + abs(x) + pow(x, 0) + pow(x, zeros({1})); }),
      zeros({1}));
  EXPECT_MATCHES(gradient(tensor({0.F, -1.F}), [](const Tensor& x) { return sqrt(max(x)); }), tensor({INFINITY, 0.F}));
  EXPECT_MATCHES(gradient(tensor({2.F}), [](const Tensor& x) { return pow(0, x); }), zeros({1}));
  EXPECT_MATCHES(gradient(tensor({120.F, -120.F}), [](const Tensor& x) { return sigmoid(x) + tanh(x); }), zeros({2}));
}

TEST(Backward, DetachAndNoGradCutTheGraph) {
  const Tensor x = variable(tensor(3.F));
  (x * x.detach()).backward();
  EXPECT_EQ(x.grad().item<float>(), 3);
  const NoGrad no_grad;
  EXPECT_FALSE((x * 2).requires_grad());
  std::thread([&] { EXPECT_TRUE((x * 2).requires_grad()); }).join();
  const GradMode again(true);
  EXPECT_FALSE((x * 2).is_leaf());
}

TEST(Backward, AGraphServesOnceUnlessRetained) {
  const Tensor x = variable(tensor(3.F));
  const Tensor y = x * x;
  y.backward({}, {.retain_graph = true});
  y.backward();
  EXPECT_REFUSED(y.backward(), "retain_graph");
  EXPECT_EQ(x.grad().item<float>(), 12);
}

TEST(Backward, AnOverwrittenTensorIsNoticedAndNoGradientChanges) {
  const Tensor x = variable(ones({2}));
  const Tensor bias = variable(ones({2}));
  const Tensor factor = ones({3});
  const Tensor y = sum(x * factor.slice(0, 1) + bias);
  factor[1] = 5;
  EXPECT_REFUSED(y.backward(), "a tensor of shape [2] that mul saved has since been overwritten");
  EXPECT_FALSE(bias.grad().defined());
}

TEST(Backward, AVariableIsWrittenOnlyUnderNoGrad) {
  const Tensor x = variable(ones({2}));
  EXPECT_REFUSED(x += 1, "to a variable");
  EXPECT_REFUSED(x[0] = 0, "to a variable");
  EXPECT_REFUSED(x[x > 0] = 0, "to a variable");
  const NoGrad no_grad;
  x += 1;
  EXPECT_MATCHES(x, full({2}, 2.0));
}

TEST(Backward, RefusesWhatItCannotStartFrom) {
  const Tensor x = variable(ones({2}));
  EXPECT_REFUSED(x.backward(), "shape [2] needs its gradient given");
  EXPECT_REFUSED(x.backward(ones({3})), "the gradient has shape [3] but the tensor has [2]");
  EXPECT_REFUSED(ones({}).backward(), "does not depend on a variable");
  EXPECT_REFUSED(variable(arange(2)), "expected a floating-point tensor, got i64");
}

TEST(Backward, VariableNeverCutsAGraphInSilence) {
  const Tensor x = variable(ones({}));
  variable(x).backward();
  EXPECT_MATCHES(x.grad(), ones({}));
  EXPECT_REFUSED(variable(x * 2), "detach() it");
}

TEST(Backward, CreateGraphGivesHigherDerivativesAndNoCycle) {
  const Tensor x = variable(tensor(2.0));
  pow(x, 4).backward({}, {.create_graph = true});
  const Tensor second = grad(x.grad(), {x}, {.create_graph = true})[0];
  EXPECT_EQ(second.item<double>(), 48);
  EXPECT_EQ(grad(second, {x})[0].item<double>(), 48);
  // LeakSanitizer reports it if x, its gradient and the graph keep each other alive.
}

TEST(Backward, ThreadsMayShareAVariable) {
  const Tensor x = variable(ones({4}));
  const auto work = [&] {
    for (int i = 0; i < 500; ++i) sum(x * 2).backward();
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_MATCHES(x.grad(), full({4}, 2000.0));
}

TEST(Grad, ReachesInnerTensorsAndLeavesVariablesAlone) {
  const Tensor x = variable(tensor(3.F));
  const Tensor inner = x * x;
  const Tensors gradients = grad({inner * 2, inner * x}, {inner, x});
  EXPECT_EQ(gradients[0].item<float>(), 5);
  EXPECT_EQ(gradients[1].item<float>(), 39);
  EXPECT_FALSE(x.grad().defined());
}

TEST(Grad, NamesAnUnusedInput) {
  const Tensor x = variable(tensor(3.F));
  const Tensor unused = variable(tensor(1.F));
  EXPECT_REFUSED(grad(x * 2, {x, unused}), "do not depend on input 1");
  EXPECT_REFUSED(grad(x, {unused}), "do not depend on input 0");
  EXPECT_FALSE(grad(x * 2, {x, unused}, {.allow_unused = true})[1].defined());
  EXPECT_REFUSED(grad(x * 2, {ones({})}), "input 0 does not require a gradient");
}

}  // namespace
}  // namespace ebb::test
