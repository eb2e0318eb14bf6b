#include "examples/models.hpp"
#include "gpu/compare.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

using State = std::map<std::string, Tensor>;

struct Outcome {
  Tensor losses;
  State start, end;
};

/// Noise, with a bright row that tells the class.
datasets::TensorDataset striped_images(int64_t count) {
  const Tensor labels = randint(0, 10, {count});
  return {rand({count, 1, 28, 28}) / 4 + (arange(28).reshape({28, 1}) == 2 * labels.reshape({-1, 1, 1, 1}) + 4),
          labels};
}

template <class Model>
Outcome train(Device device, int epochs, const AutocastOptions& precision = {.enabled = false}) {
  manual_seed(42);
  Model model;
  Outcome run;
  for (const auto& [name, tensor] : model.state_dict()) run.start[name] = tensor.clone();
  optim::SGD optimizer(model.parameters(), {.lr = 0.05, .momentum = 0.9});
  model.to(device);
  const datasets::Loader loader(striped_images(7), {.batch_size = 4, .shuffle = true, .device = device});
  Tensors losses;
  for (int epoch = 0; epoch < epochs; ++epoch) {
    for (const auto& [x, y] : loader) {
      const Autocast autocast(precision);
      optimizer.zero_grad();
      const Tensor loss = nn::cross_entropy(model(x), y);
      loss.backward();
      optimizer.step();
      losses.push_back(loss.detach());
    }
  }
  run.losses = stack(losses);
  run.end = model.state_dict();
  return run;
}

/// Losses barely move when one layer's gradient is wrong. That layer's update does.
void expect_same_updates(const Outcome& actual, const Outcome& expected, double tolerance) {
  for (const auto& [name, start] : expected.start) {
    const Tensor wanted = expected.end.at(name) - start;
    const Tensor got = actual.end.at(name).to(Device::cpu) - start;
    EXPECT_EQ(got.dtype(), DType::f32);
    EXPECT_LT((asum(got - wanted) / asum(wanted)).item<double>(), tolerance) << name;
  }
}

TEST(Training, LeNetFollowsTheCpusLossesAndUpdates) {
  const Outcome expected = train<examples::LeNet>(Device::cpu, 8);
  const Outcome actual = train<examples::LeNet>(gpu(), 8);
  EXPECT_LT(expected.losses[-1].item<double>(), 0.8 * expected.losses[0].item<double>());
  EXPECT_MATCHES(actual.losses, expected.losses, 1e-4);
  expect_same_updates(actual, expected, 1e-2);
}

TEST(Training, DeterministicRunsGiveTheSameBits) {
  const Deterministic deterministic;
  const Outcome first = train<examples::LeNet>(gpu(), 1);
  for (const auto& [name, tensor] : train<examples::LeNet>(gpu(), 1).end)
    EXPECT_MATCHES(tensor, first.end.at(name)) << name;
}

TEST(Training, AutocastTrainsFloatWeights) {
  const Outcome expected = train<examples::LeNet>(Device::cpu, 1);
  const Outcome actual = train<examples::LeNet>(gpu(), 1, {});
  EXPECT_MATCHES(actual.losses, expected.losses, 0x1p-7);
  EXPECT_FALSE(equal(actual.losses.to(Device::cpu), expected.losses));
  expect_same_updates(actual, expected, 0.25);
}

TEST(Training, AModelMayStraddleTheDevicesAndMoveBetweenSteps) {
  const auto weights_after = [](const std::vector<std::array<Device, 2>>& placements) {
    manual_seed(1);
    nn::Linear first(3, 4);
    nn::Linear second(4, 2);
    optim::Adam optimizer({first.weight, second.weight, first.bias, second.bias}, {.lr = 0.1});
    for (const auto& [here, there] : placements) {
      first.to(here);
      second.to(there);
      optimizer.zero_grad();
      sum(tanh(second(first(rand({5, 3}, {.device = here})).to(there)))).backward();
      optimizer.step();
      optimizer.set_lr(optimizer.lr() / 2);
    }
    return cat({first.weight.flatten().to(Device::cpu), second.weight.flatten().to(Device::cpu)});
  };
  constexpr Device kCpu = Device::cpu;
  EXPECT_MATCHES(weights_after({{kCpu, gpu()}, {gpu(), gpu()}, {gpu(), kCpu}, {kCpu, kCpu}}),
                 weights_after({4, {kCpu, kCpu}}), 1e-5);
}

TEST(Training, WeightsAreSavedFromAndLoadedToTheGpu) {
  const TemporaryFolder folder;
  nn::Conv2d saved(2, 3, 2);
  nn::Conv2d loaded(2, 3, 2);
  saved.to(gpu());
  loaded.to(gpu());
  save_safetensors(folder.path() / "weights", saved.state_dict());
  loaded.load_state_dict(load_safetensors(folder.path() / "weights"));
  EXPECT_EQ(loaded.weight.device(), gpu());
  EXPECT_MATCHES(loaded.weight, saved.weight);
}

TEST(Training, DropoutAndSamplingFollowTheSeedOnBothDevices) {
  expect_as_on_cpu(
      [](const Tensors& x) {
        manual_seed(5);
        return cat({multinomial(x[0], 4), multinomial(x[0], 30, {true}), (nn::dropout(x[0]) > 0).to(DType::i64)}, 1);
      },
      {rand({3, 9})});
}

}  // namespace
}  // namespace ebb::test
