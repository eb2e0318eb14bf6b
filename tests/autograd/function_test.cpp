#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

/// scale * x³ and exp(y), from a saved input and a saved output.
struct CubeAndExp : Function {
  explicit CubeAndExp(double factor) : scale(factor) {}

  Tensors forward(const Tensors& inputs) override {
    const Tensor grown = exp(inputs[1]);
    save_for_backward({inputs[0], grown});
    return {scale * pow(inputs[0], 3), grown};
  }
  Tensors backward(const Tensors& grad_outputs) override {
    const Tensors saved = saved_tensors();
    return {3 * scale * pow(saved[0], 2) * grad_outputs[0],
            needs_input_grad(1) ? saved[1] * grad_outputs[1] : Tensor()};
  }

  double scale;
};

/// The identity, with whatever backward pass it is given.
struct Claimed : Function {
  explicit Claimed(std::function<Tensors(const Tensor&)> rule) : gradients(std::move(rule)) {}

  Tensors forward(const Tensors& inputs) override { return inputs; }
  Tensors backward(const Tensors& grad_outputs) override { return gradients(grad_outputs[0]); }
  std::string name() const override { return "claimed"; }

  std::function<Tensors(const Tensor&)> gradients;
};

TEST(Function, HasFirstAndSecondDerivatives) {
  const auto f = [](const Tensors& x) {
    const Tensors results = Function::apply<CubeAndExp>(x, 0.5);
    return results[0] * results[1];
  };
  const Tensors inputs{variable(tensor({0.5, -1.0})), variable(tensor({0.25, 1.0}))};
  EXPECT_TRUE(gradcheck(f, inputs));
  EXPECT_TRUE(gradgradcheck(f, inputs));
}

TEST(Function, AnUnusedOutputHasAGradientOfZeros) {
  const Tensor x = variable(tensor(2.0));
  const Tensor y = variable(tensor(0.0));
  Function::apply<CubeAndExp>({x, y}, 1)[0].backward();
  EXPECT_EQ(x.grad().item<double>(), 12);
  EXPECT_EQ(y.grad().item<double>(), 0);
}

TEST(Function, SavedTensorsAreGuarded) {
  const Tensor x = variable(tensor(2.0));
  const Tensors results = Function::apply<CubeAndExp>({x, tensor(0.0)}, 1);
  x.detach() = 3;
  EXPECT_REFUSED(results[0].backward(), "overwritten");
}

TEST(Function, ReturningAnInputLeavesItALeaf) {
  const Tensor x = variable(tensor(2.0));
  Function::apply<Claimed>({x}, [](const Tensor& g) { return Tensors{-g}; })[0].backward();
  EXPECT_TRUE(x.is_leaf());
  EXPECT_EQ(x.grad().item<double>(), -1);
}

TEST(Function, WrongGradientsAndWritesAreRefused) {
  const Tensor x = variable(ones({2}));
  const auto returning = [&](const Tensors& gradients) {
    sum(Function::apply<Claimed>({x}, [&](const Tensor&) { return gradients; })[0]).backward();
  };
  EXPECT_REFUSED(returning({}), "claimed: backward() returned 0 gradients for 1 inputs");
  EXPECT_REFUSED(returning({ones({3})}), "gradient of shape [3] for input 0 of shape [2]");
  struct Doubling : Claimed {
    Doubling() : Claimed(nullptr) {}
    Tensors forward(const Tensors& inputs) override { return {inputs[0] *= 2}; }
  };
  EXPECT_REFUSED(Function::apply<Doubling>({x}), "forward() wrote to an input");
}

TEST(Gradcheck, NamesTheInputTheElementAndBothValues) {
  const auto f = [](const Tensors& x) {
    const auto wrong_at_one_place = [](const Tensor& g) { return Tensors{g * tensor({{1.0, 1.0}, {3.0, 1.0}})}; };
    return x[0] + Function::apply<Claimed>({x[1]}, wrong_at_one_place)[0];
  };
  const Tensors inputs{variable(zeros({2, 2}, {DType::f64})), variable(zeros({2, 2}, {DType::f64}))};
  EXPECT_REFUSED(
      gradcheck(f, inputs),
      "gradcheck: input 1, element [1, 0], output element [1, 0]: backward gives 3 but finite differences give 1");
  EXPECT_FALSE(gradcheck(f, inputs, {.raise_exception = false}));
}

TEST(Gradcheck, CatchesALostGradientOfEitherOrder) {
  const Tensors inputs{variable(tensor({1.0, 2.0}))};
  EXPECT_REFUSED(gradcheck([](const Tensors& x) { return x[0].detach(); }, inputs), "backward gives 0");
  const auto once = [](const Tensors& x) {
    return Function::apply<Claimed>(x, [](const Tensor& g) { return Tensors{g.detach()}; })[0];
  };
  EXPECT_TRUE(gradcheck(once, inputs));
  EXPECT_REFUSED(gradgradcheck(once, inputs), "differentiating the gradient of input 0");
}

TEST(Gradcheck, RefusesInputsThatItCannotCheck) {
  const auto f = [](const Tensors& x) { return x[0]; };
  EXPECT_REFUSED(gradcheck(f, {variable(ones({1}))}), "input 0 is f32, but finite differences need f64");
  EXPECT_REFUSED(gradcheck(f, {tensor({1.0})}), "no input requires a gradient");
}

TEST(Gradcheck, ReachesAModelsParameters) {
  nn::Sequential model(nn::Linear(2, 3), nn::Tanh());
  model.to(DType::f64);
  EXPECT_TRUE(gradcheck([&](const Tensors&) { return model(tensor({0.5, -1.0})); }, model.parameters()));
}

TEST(NumericalGradient, LeavesTheInputAndItsGraphsIntact) {
  const Tensor x = variable(tensor({{1.0, 2.0}, {3.0, 4.0}}).transpose(0, 1));
  const Tensor loss = sum(x * x);
  EXPECT_MATCHES(numerical_gradient([](const Tensor& v) { return v * v; }, x), 2 * x, 1e-8);
  EXPECT_REFUSED(numerical_gradient([](const Tensor& v) { return v[5]; }, x), "out of range");
  loss.backward();
  EXPECT_MATCHES(x.grad(), tensor({{2.0, 6.0}, {4.0, 8.0}}));
}

}  // namespace
}  // namespace ebb::test
