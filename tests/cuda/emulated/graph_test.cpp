#include "cuda/compare.hpp"
#include "cuda/emulation/emulation.hpp"

namespace ebb::test {
namespace {

using Calls = std::map<std::string, int>;

Calls calls_of(const std::function<void()>& action) {
  emulation::take_calls();
  action();
  Calls calls = emulation::take_calls();
  calls.erase("cudaGetDevice");
  return calls;
}

struct Graphs : testing::Test {
  Graphs() { model.to(kGpu); }

  Tensor train(const Tensor& images) {
    optimizer.zero_grad();
    Tensor loss = nn::cross_entropy(model(images), labels);
    loss.backward();
    optimizer.step();
    return loss;
  }

  nn::Sequential model{nn::Conv2d(1, 2, 3), nn::BatchNorm2d(2), nn::ReLU(),
                       nn::AvgPool2d(2),    nn::Flatten(),      nn::Linear(8, 3)};
  optim::Adam optimizer{model.parameters()};
  Tensor x = randn({4, 1, 6, 6}, {.device = kGpu});
  Tensor labels = randint(0, 3, {4}, {.device = kGpu});
};

TEST_F(Graphs, AReplayIsOneLaunch) {
  const auto step = capture([&] { train(x); });
  for (int i = 0; i < 3; ++i) step();
  EXPECT_EQ(calls_of(step), (Calls{{"cudaGraphLaunch", 1}}));
}

TEST_F(Graphs, ArgumentsResultsAndDrawsEachAddACopy) {
  const auto step = capture([&](const Tensor& images) { return train(nn::dropout(images)); });
  for (int i = 0; i < 3; ++i) step(x);
  const Tensor other = x + 1;
  EXPECT_EQ(calls_of([&] { step(other); }),
            (Calls{{"cudaGraphLaunch", 1}, {"cudaLaunchKernelEx", 2}, {"cudaMemcpyAsync", 1}}));
}

TEST_F(Graphs, AGradientSumBecomesBeta) {
  const Tensor w = variable(randn({3, 3}, {DType::f64, kGpu}));
  const auto f = [&] { return grad(sum(tanh(matmul(matmul(w, w), w))), {w})[0]; };
  const auto step = capture(f);
  for (int i = 0; i < 4; ++i) EXPECT_MATCHES(step(), f(), 1e-12);
  EXPECT_NE(step.plan().find("matmul + add"), std::string::npos) << step.plan();
}

TEST_F(Graphs, AFailureWhileCapturingLeavesTheContextUsable) {
  const auto f = [&](const Tensor& images) { return model(images); };
  const Tensor expected = f(x).to(Device::cpu);
  for (int successes = 0;; ++successes) {
    const auto step = capture(f);
    for (int i = 0; i < 2; ++i) step(x);
    emulation::fail_call_after(successes);
    const bool has_thrown = refuses([&] { step(x); }, "");
    const std::string failed = emulation::failed_call();
    emulation::fail_call_after(-1);
    ASSERT_EQ(has_thrown, !failed.empty()) << failed;
    ASSERT_TRUE(matches(step(x).to(Device::cpu), expected, 1e-5)) << failed;
    if (failed.empty()) break;
  }
}

}  // namespace
}  // namespace ebb::test
