#include "gpu/compare.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

/// Every third step leaves out some parameters, whose step counts then lag.
template <class Optimizer, class Options>
void expect_steps_as_on_cpu(const Tensors& values, const Options& options) {
  Dice dice(1);
  std::array<Tensors, 2> parameters;
  for (const Tensor& value : values) {
    parameters[0].push_back(variable(twin_on_gpu(value)));
    parameters[1].push_back(variable(value));
  }
  std::array optimizers{Optimizer(parameters[0], options), Optimizer(parameters[1], options)};
  for (int step = 0; step < 4; ++step) {
    for (size_t i = 0; i < values.size(); ++i) {
      const Tensor drawn = randn(values[i].shape(), {values[i].dtype()});
      const Tensor gradient = i % 50 == 3 ? dice.any_layout(drawn) : drawn;
      const bool is_left_out = step % 3 == 0 && i % 5 == 1;
      parameters[0][i].set_grad(is_left_out ? Tensor() : twin_on_gpu(gradient));
      parameters[1][i].set_grad(is_left_out ? Tensor() : gradient);
    }
    for (Optimizer& optimizer : optimizers) {
      optimizer.step();
      optimizer.set_lr(optimizer.lr() / 2);
    }
  }
  for (size_t i = 0; i < values.size(); ++i) {
    EXPECT_MATCHES(parameters[0][i], parameters[1][i], rounding_of(values[i].dtype())) << "parameter " << i;
  }
}

TEST(Kernels, OptimizersStepManyParametersOfAnySizeDtypeAndLayout) {
  manual_seed(1);
  Tensors values{randn({0}), randn({}), randn({70'001})};
  for (const DType dtype : kFloatingDtypes) {
    for (const Layout layout : kLayouts) values.push_back(with_layout(randn({3, 700}, {dtype}), layout));
  }
  for (int i = 0; i < 150; ++i) values.push_back(randn({2, i + 1}));
  expect_steps_as_on_cpu<optim::SGD, optim::SGDOptions>(values, {.lr = 0.1});
  expect_steps_as_on_cpu<optim::SGD, optim::SGDOptions>(values, {0.1, 0.9, 0.25, 0.01});
  expect_steps_as_on_cpu<optim::Adam, optim::AdamOptions>(values, {.lr = 0.1, .weight_decay = 0.1});
  expect_steps_as_on_cpu<optim::RMSprop, optim::RMSpropOptions>(values,
                                                                {.eps = 0.01, .momentum = 0.5, .centered = true});
}

TEST(Training, VariablesOverTheSameElementsEachGetTheirUpdate) {
  const Tensor shared = zeros({5000}, {.device = gpu()});
  const Tensors parameters{variable(shared), variable(shared.slice(0, 2500))};
  for (const Tensor& parameter : parameters) parameter.set_grad(ones_like(parameter));
  optim::SGD(parameters, {.lr = 1}).step();
  EXPECT_MATCHES(shared, cat({full({2500}, -1.0), full({2500}, -2.0)}));
}

}  // namespace
}  // namespace ebb::test
