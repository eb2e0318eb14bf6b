#include <set>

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
  for (const bool is_frozen : {false, true}) {
    const auto step = capture([&] { train(x); }, {.frozen = is_frozen});
    for (int i = 0; i < 3; ++i) step();
    for (int i = 0; i < 5; ++i) EXPECT_EQ(calls_of(step), (Calls{{"cudaGraphLaunch", 1}})) << is_frozen;
  }
}

TEST_F(Graphs, ArgumentsResultsAndDrawsEachAddACopy) {
  for (const bool is_frozen : {false, true}) {
    const auto step = capture([&](const Tensor& images) { return train(nn::dropout(images)); }, {.frozen = is_frozen});
    Tensor loss;
    for (int i = 0; i < 3; ++i) loss = step(x);
    for (const Tensor& other : {x + 1, x + 2}) {
      EXPECT_EQ(calls_of([&] { loss = step(other); }),
                (Calls{{"cudaGraphLaunch", 1}, {"cudaLaunchKernelEx", 2}, {"cudaMemcpyAsync", 1}}));
    }
  }
}

TEST_F(Graphs, NumbersThatChangeAddOneUpload) {
  optim::StepLR schedule(optimizer, 1, {.gamma = 0.9});
  double heat = 1;
  const auto step = capture([&] {
    heat *= 0.9;
    train(x * heat + heat);
    schedule.step();
  });
  for (int i = 0; i < 4; ++i) step();
  for (int i = 0; i < 5; ++i) EXPECT_EQ(calls_of(step), (Calls{{"cudaGraphLaunch", 1}, {"cudaMemcpyAsync", 1}}));
}

TEST_F(Graphs, ATensorThatKeepsMovingIsCopiedToAFixedPlace) {
  Tensors kept{x};
  const auto step = capture([&] { kept.push_back(tanh(kept.back() * 2) + 1); });
  for (int i = 0; i < 6; ++i) step();
  const Calls calls = calls_of(step);
  EXPECT_EQ(calls.at("cudaGraphLaunch"), 1);
  EXPECT_EQ(calls.at("cudaLaunchKernelEx"), 2);
  for (size_t i = 1; i < kept.size(); ++i) EXPECT_MATCHES(kept[i], tanh(kept[i - 1] * 2) + 1);
}

TEST_F(Graphs, AccumulatingAndInferringUnderAutocastKeepTheirGraphs) {
  int calls = 0;
  const auto step = capture([&] {
    nn::cross_entropy(model(x), labels).backward();
    if (++calls % 3 != 0) return;
    optimizer.step();
    optimizer.zero_grad();
  });
  for (int i = 0; i < 12; ++i) step();
  for (int i = 0; i < 6; ++i) EXPECT_EQ(calls_of(step), (Calls{{"cudaGraphLaunch", 1}}));

  const NoGrad no_grad;
  const Autocast autocast;
  model.eval();
  const auto infer = capture([&] { return model(x); });
  for (int i = 0; i < 3; ++i) infer();
  EXPECT_EQ(calls_of(infer), (Calls{{"cudaGraphLaunch", 1}, {"cudaLaunchKernelEx", 1}}));
  EXPECT_MATCHES(infer(), model(x));
}

TEST_F(Graphs, AGradientSumBecomesBeta) {
  const Tensor w = variable(randn({3, 3}, {DType::f64, kGpu}));
  const auto f = [&] { return grad(sum(tanh(matmul(matmul(w, w), w))), {w})[0]; };
  const auto step = capture(f);
  for (int i = 0; i < 4; ++i) EXPECT_MATCHES(step(), f(), 1e-12);
  EXPECT_NE(step.plan().find("matmul + add"), std::string::npos) << step.plan();
}

TEST_F(Graphs, IfRecordingOneFailsThePlanRunsAsPlainLaunches) {
  const NoGrad no_grad;
  const auto f = [&](const Tensor& images) { return model(images); };
  const Tensor expected = f(x).to(Device::cpu);
  std::set<std::string> survived;
  for (int successes = 0;; ++successes) {
    const auto step = capture(f);
    step(x);
    emulation::fail_call_after(successes);
    Tensor result;
    const bool has_thrown = refuses([&] { result = step(x); }, "");
    const std::string failed = emulation::failed_call();
    emulation::fail_call_after(-1);
    if (!has_thrown) {
      survived.insert(failed);
      ASSERT_TRUE(matches(result.to(Device::cpu), expected, 1e-5)) << failed;
    }
    ASSERT_TRUE(matches(step(x).to(Device::cpu), expected, 1e-5)) << failed;
    if (failed.empty()) break;
  }
  for (const char* call : {"", "cudaStreamBeginCapture", "cudaStreamEndCapture", "cudaGraphInstantiate"})
    EXPECT_TRUE(survived.contains(call)) << call;
}

}  // namespace
}  // namespace ebb::test
