#include <ebb/train/train.hpp>

#include "gpu/compare.hpp"
#include "opencl/spy.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

/// With dropout, batch statistics, clipping and a schedule. It needs no f64.
struct Learner {
  explicit Learner(Device device, uint64_t seed = 1) {
    manual_seed(seed);
    model.load_state_dict(network().state_dict());
    model.to(device);
  }

  static nn::Sequential network() {
    return nn::Sequential(nn::Conv2d(2, 4, 3, {.bias = false}), nn::BatchNorm2d(4), nn::MaxPool2d(2), nn::Flatten(),
                          nn::Dropout(0.25), nn::Linear(16, 3));
  }

  Tensor step() {
    const Device device = model.parameters()[0].device();
    optimizer.zero_grad();
    const Tensor images = rand({8, 2, 6, 6}).to(device);
    const Tensor loss = nn::cross_entropy(model(images), randint(0, 3, {8}, {.device = device}));
    loss.backward();
    optim::clip_grad_norm_(model.parameters(), 0.5);
    optimizer.step();
    optimizer.set_lr(0.9 * optimizer.lr());
    return loss.detach();
  }

  nn::Sequential model = network();
  optim::AdamW optimizer{model.parameters(), {.lr = 0.01}};
};

TEST(OpenclSteps, NeitherWaitNorAllocateNorCompile) {
  for (const bool is_captured : {false, true}) {
    Learner learner(gpu());
    const std::function<Tensor()> eager = [&] { return learner.step(); };
    const std::function<Tensor()> step = is_captured ? capture(eager) : eager;
    for (int i = 0; i < 5; ++i) step();
    spy().calls.clear();
    for (int i = 0; i < 3; ++i) step();
    EXPECT_GT(spy().calls["clEnqueueNDRangeKernel"], 0);
    for (const char* call : {"wait", "clCreateBuffer", "clCreateProgramWithSource"})
      EXPECT_EQ(spy().calls[call], 0) << call;
    step().item<double>();
    EXPECT_GT(spy().calls["wait"], 0);
  }
}

TEST(OpenclSteps, ResumeFromACheckpointToTheSameBitsAndOnTheCpu) {
  const Deterministic deterministic;
  const TemporaryFolder folder;
  const auto parts = [](Learner& own) {
    return std::vector<CheckpointPart>{{"model", own.model}, {"optimizer", own.optimizer}};
  };
  const auto go_on = [](Learner& own) { return stack({own.step(), own.step(), own.step()}); };
  Learner unbroken(gpu());
  const Tensor first = go_on(unbroken);
  save_checkpoint(folder.path() / "run", parts(unbroken));
  const Tensor expected = go_on(unbroken);

  Learner on_cpu(Device::cpu);
  EXPECT_MATCHES(first, go_on(on_cpu), 1e-5);
  for (const Device device : {gpu(), Device::cpu}) {
    Learner resumed(device, 2);
    load_checkpoint(folder.path() / "run", parts(resumed));
    EXPECT_MATCHES(go_on(resumed), expected, device == gpu() ? 0 : 1e-5);
  }
}

TEST(OpenclSteps, FitFollowsTheCpu) {
  const auto history_on = [](Device device) {
    Learner learner(device);
    const datasets::TensorDataset data{rand({20, 2, 6, 6}), randint(0, 3, {20})};
    const datasets::Loader batches(data, {.batch_size = 4, .shuffle = true, .device = device});
    const datasets::Loader held_out(data, {.batch_size = 20, .device = device});
    return train::fit(learner.model, learner.optimizer, batches,
                      {.epochs = 2, .validation = held_out, .accumulate = 2, .clip_norm = 1, .capture = true})
        .back();
  };
  const train::Metrics actual = history_on(gpu());
  for (const auto& [name, value] : history_on(Device::cpu)) EXPECT_NEAR(actual.at(name), value, 1e-5) << name;
}

TEST(OpenclSteps, ACapturedChainOfAnyDtypesIsOneKernel) {
  const auto f = [](const Tensor& x, const Tensor& row, const Tensor& counts) {
    const Tensor is_kept = (x > row) & (remainder(counts, 3) != 1);
    return where(is_kept, tanh(x * 0.3).to(DType::bf16).to(DType::f32), (counts * 2).to(DType::f32));
  };
  const auto step = capture(f);
  const Tensor x = randn({5, 7}, {.device = gpu()});
  const Tensor row = randn({7}, {.device = gpu()});
  const Tensor counts = randint(0, 9, {5, 7}, {.device = gpu()});
  for (int i = 0; i < 3; ++i) step(x, row, counts);
  spy().calls.clear();
  const Tensor result = step(x, row, counts);
  EXPECT_EQ(spy().calls["clEnqueueNDRangeKernel"], 1) << step.plan();
  EXPECT_MATCHES(result, f(x, row, counts));
}

}  // namespace
}  // namespace ebb::test
