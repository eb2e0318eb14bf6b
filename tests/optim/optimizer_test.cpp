#include <ebb/ebb.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

std::map<std::string, Tensor> pytorch_weights(const std::string& run) { return fixture_part("training", run + "/"); }

template <class Optimizer, class Options>
void expect_pytorchs_ten_steps(const std::string& run, const Options& options) {
  SCOPED_TRACE(run);
  for_each_instruction_set([&] {
    for (const DType dtype : {DType::f64, DType::f32}) {
      nn::Sequential model(nn::Conv2d(2, 3, 3), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(12, 4));
      model.to(dtype);
      model.load_state_dict(pytorch_weights("start"));
      Optimizer optimizer(model.parameters(), options);
      for (int step = 0; step < 10; ++step) {
        optimizer.zero_grad();
        nn::cross_entropy(model(fixture("training").at("x")[step % 2].to(dtype)), fixture("training").at("y")[step % 2])
            .backward();
        optimizer.step();
      }
      for (const auto& [name, weight] : model.state_dict()) {
        EXPECT_MATCHES(weight, pytorch_weights(run).at(name).to(dtype), dtype == DType::f64 ? 1e-12 : 1e-5) << name;
      }
    }
  });
}

TEST(Optimizer, SgdFollowsPyTorch) {
  expect_pytorchs_ten_steps<optim::SGD, optim::SGDOptions>("sgd", {.lr = 0.1});
  expect_pytorchs_ten_steps<optim::SGD, optim::SGDOptions>(
      "momentum", {.lr = 0.1, .momentum = 0.9, .dampening = 0.25, .weight_decay = 0.01});
  expect_pytorchs_ten_steps<optim::SGD, optim::SGDOptions>(
      "nesterov", {.lr = 0.1, .momentum = 0.8, .weight_decay = 0.01, .nesterov = true});
}

TEST(Optimizer, AdamFollowsPyTorch) {
  expect_pytorchs_ten_steps<optim::Adam, optim::AdamOptions>("adam", {});
  expect_pytorchs_ten_steps<optim::Adam, optim::AdamOptions>(
      "adam_tuned", {.lr = 0.05, .betas = {0.7, 0.9}, .eps = 1e-3, .weight_decay = 0.1});
}

TEST(Optimizer, AdamCountsStepsForEachParameter) {
  const Tensors parameters{variable(tensor(1.F)), variable(tensor(1.F)), variable(tensor(1.F))};
  const Tensor late = variable(tensor(1.F));
  optim::Adam optimizer({parameters[0], parameters[1], parameters[2], late}, {.lr = 0.1});
  for (const Tensor& parameter : parameters) parameter.set_grad(tensor(2.F));
  for (const double expected : {0.9, 0.8}) {
    optimizer.step();
    EXPECT_MATCHES(stack(parameters), full({3}, expected), 1e-6);
  }
  EXPECT_EQ(late.item<float>(), 1);
  late.set_grad(tensor(2.F));
  optimizer.step();
  EXPECT_MATCHES(late, tensor(0.9F), 1e-6);
}

TEST(Optimizer, TakesAnyLayoutAndFloatingDtype) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32}) {
    const Tensor whole = zeros({4, 6}, {dtype});
    const Tensor parameter = variable(whole.slice(1, 0, {}, 2));
    const Tensor gradient = arange(12, {dtype}).reshape({3, 4}).transpose(0, 1);
    parameter.set_grad(gradient);
    optim::SGD optimizer({parameter}, {.lr = 1, .momentum = 0.5});
    optimizer.step();
    optimizer.set_lr(2);
    optimizer.step();
    EXPECT_MATCHES(parameter, -4 * gradient);
    EXPECT_MATCHES(whole.slice(1, 1, {}, 2), zeros({4, 3}, {dtype}));
  }
}

TEST(Optimizer, AStepInvalidatesOlderGraphs) {
  const Tensor x = variable(tensor(1.F));
  const Tensor loss = x * x;
  loss.backward({}, {.retain_graph = true});
  optim::SGD({x}).step();
  EXPECT_REFUSED(loss.backward(), "overwritten");
}

TEST(Optimizer, RefusesBadParametersAndSettings) {
  const Tensor x = variable(ones({1}));
  EXPECT_REFUSED(optim::SGD(Tensors{}), "no parameters");
  EXPECT_REFUSED(optim::SGD({x, x}), "parameter 1 is listed twice");
  EXPECT_REFUSED(optim::SGD({x * 2}), "parameter 0 was computed from a variable");
  EXPECT_REFUSED(optim::SGD({x}, {.lr = -1}), "SGD: the learning rate");
  EXPECT_REFUSED(optim::SGD({x}, {.nesterov = true}), "nesterov needs momentum");
  EXPECT_REFUSED(optim::Adam({x}, {.betas = {0.9, 1}}), "Adam: the betas must be in [0, 1), got 1");
}

TEST(Training, OneSeedGivesTheSameBitsOnAnyThreadCount) {
  const auto train = [](int count) {
    const Threads threads(count);
    manual_seed(5);
    const nn::Sequential model(nn::Conv2d(1, 20, 5), nn::ReLU(), nn::MaxPool2d(2),
                               nn::Conv2d(20, 30, 3, {.padding = 1}), nn::Tanh(), nn::Flatten(), nn::Linear(1080, 50),
                               nn::ReLU(), nn::Linear(50, 10));
    optim::Adam optimizer(model.parameters());
    for (int step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      const Tensor x = randn({21, 1, 16, 16});
      nn::cross_entropy(model(x), randint(0, 10, {21})).backward();
      optimizer.step();
    }
    return model.state_dict();
  };
  const auto serial = train(1);
  for (const int count : {2, 3}) {
    for (const auto& [name, weight] : train(count)) EXPECT_MATCHES(weight, serial.at(name)) << name;
  }
}

}  // namespace
}  // namespace ebb::test
