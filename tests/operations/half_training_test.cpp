// Training in f16 and bf16, on the tested device.

#include <ebb/ebb.hpp>

#include "operations/here.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

void step_with(optim::Optimizer& optimizer, double gradient) {
  for (const Tensor& parameter : optimizer.parameters()) parameter.set_grad(full_like(parameter, gradient));
  optimizer.step();
}

TEST(HalfTraining, AdamKeepsItsMomentsInF32) {
  const Tensor p = variable(here(ones({1}, {DType::f16})));
  optim::Adam adam({p});
  step_with(adam, 0.002);
  step_with(adam, 0);
  EXPECT_MATCHES(p, full({1}, 0.9985, {DType::f16}));
}

TEST(HalfTraining, SmallUpdatesAddUp) {
  const Tensor p = variable(here(ones({1}, {DType::bf16})));
  optim::Adam adam({p});
  const auto step = capture([&] { step_with(adam, 1); });
  for (int i = 0; i < 500; ++i) step();
  EXPECT_MATCHES(p, full({1}, 0.5, {DType::bf16}));
}

using Make = std::function<std::unique_ptr<optim::Optimizer>(const Tensors&)>;

template <class Optimizer, class Options>
Make maker(Options options) {
  return [=](const Tensors& parameters) { return std::make_unique<Optimizer>(parameters, options); };
}

std::vector<Make> optimizers() {
  return {maker<optim::SGD>(optim::SGDOptions{}), maker<optim::SGD>(optim::SGDOptions{.momentum = 0.9}),
          maker<optim::AdamW>(optim::AdamWOptions{.amsgrad = true}),
          maker<optim::RMSprop>(optim::RMSpropOptions{.lr = 1e-3, .centered = true}),
          maker<optim::Adagrad>(optim::AdagradOptions{})};
}

TEST(HalfTraining, EveryOptimizerGivesTheRoundedResultOfF32AndResumesToIt) {
  const TemporaryFolder folder;
  for (const Make& make : optimizers()) {
    for (const DType dtype : {DType::f16, DType::bf16}) {
      manual_seed(0);
      const Tensor start = here(randn({3, 300}).to(dtype)).transpose(0, 1);
      const Tensors pair{variable(start.clone()), variable(start.to(DType::f32))};
      const auto optimizer = make(pair);
      for (int i = 0; i < 5; ++i) step_with(*optimizer, 0.25);
      save_checkpoint(folder.path() / "run", {{"half", pair[0]}, {"wide", pair[1]}, {"optimizer", *optimizer}});

      const Tensors resumed{variable(zeros_like(start).contiguous()), variable(zeros_like(pair[1]))};
      const auto second = make(resumed);
      load_checkpoint(folder.path() / "run", {{"optimizer", *second}, {"half", resumed[0]}, {"wide", resumed[1]}});
      for (int i = 0; i < 5; ++i) {
        step_with(*optimizer, 0.5);
        step_with(*second, 0.5);
      }
      EXPECT_MATCHES(pair[0], pair[1].to(dtype));
      EXPECT_MATCHES(resumed[0], pair[0]);
      EXPECT_MATCHES(second->state_dict().at("state.0.master"), pair[1]);
    }
  }
}

TEST(HalfTraining, AWriteToAParameterReplacesItsMaster) {
  const Tensor p = variable(here(ones({2}, {DType::bf16})));
  optim::SGD sgd({p}, {.lr = 0x1p-10});
  const auto step = capture([&] { step_with(sgd, 1); });
  step();
  p.detach()[0] = 0;
  for (int i = 0; i < 3; ++i) step();
  EXPECT_MATCHES(p, tensor({-3 * 0x1p-10, 1 - 4 * 0x1p-10}, {DType::bf16}));
}

TEST(HalfTraining, LbfgsKeepsMovesBelowTheSpacingOfItsParameters) {
  const Tensor p = variable(here(ones({1}, {DType::bf16})));
  optim::LBFGS lbfgs({p}, {.lr = 0x1p-10, .max_iter = 1});
  for (int i = 0; i < 16; ++i) {
    lbfgs.step([&] {
      lbfgs.zero_grad();
      sum(p).backward();
      return sum(p);
    });
  }
  EXPECT_MATCHES(p, full({1}, 1 - 0x1p-6, {DType::bf16}));
}

/// The largest relative error among the parameters' gradients, against those without autocast.
double gradient_error(nn::Module& model, const std::function<Tensor(bool)>& loss) {
  const Tensors expected = grad(loss(false), model.parameters());
  const Tensors actual = grad(loss(true), model.parameters());
  double worst = 0;
  for (size_t i = 0; i < expected.size(); ++i)
    worst = std::max(worst, (norm(actual[i] - expected[i]) / norm(expected[i])).item<double>());
  return worst;
}

TEST(HalfTraining, F16AutocastKeepsTheGradientsOfAMeanOverManySamples) {
  manual_seed(0);
  nn::Sequential model(nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 4));
  model.to(tested_device());
  const Tensor x = here(randn({16'384, 4}));
  const auto loss = [&](bool autocasts) {
    const Autocast autocast({DType::f16, autocasts});
    return nn::mse_loss(model(x), x) * 1e-3;
  };
  EXPECT_LT(gradient_error(model, loss), 0.004);
}

TEST(HalfTraining, F16AutocastKeepsGradientsOfAnySizeThroughAnyNode) {
  struct Square : Function {
    Tensors forward(const Tensors& inputs) override {
      save_for_backward(inputs);
      return {inputs[0] * inputs[0]};
    }
    Tensors backward(const Tensors& upstream) override { return {2 * saved_tensors()[0] * upstream[0]}; }
  };
  manual_seed(0);
  nn::Sequential model(nn::Conv2d(2, 3, 2), nn::Tanh(), nn::Flatten(), nn::Linear(12, 2));
  model.to(tested_device());
  const Tensor x = here(randn({4, 2, 3, 3}));
  for (const double scale : {1e-12, 1e12}) {
    const auto loss = [&](bool autocasts) {
      const auto block = [&model, autocasts](const Tensor& input) {
        const Autocast autocast({DType::f16, autocasts});
        return model(input);
      };
      const Tensor outside_the_scope = Function::apply<Square>({checkpoint(block, x).flatten() + 2})[0];
      return sum(outside_the_scope.to(DType::f32)) * scale;
    };
    EXPECT_LT(gradient_error(model, loss), 0.004) << scale;
  }
  const Autocast autocast({DType::f16});
  const Tensor hidden = model(x);
  EXPECT_MATCHES(grad(sum(hidden), {hidden})[0], ones({4, 2}, {DType::f16}));
}

TEST(HalfTraining, RunningStatisticsKeepTheirSmallUpdates) {
  nn::BatchNorm1d norm(1, {.momentum = 0.02});
  norm.to(DType::bf16);
  norm.to(tested_device());
  const Tensor x = tensor({{99.F}, {101.F}}, {DType::bf16, tested_device()});
  for (int step = 0; step < 500; ++step) norm(x);
  norm.eval();
  EXPECT_MATCHES(norm(x).detach().to(Device::cpu).to(DType::f32), tensor({{-0.707F}, {0.707F}}), 0.01);
}

}  // namespace
}  // namespace ebb::test
