// What a captured step refuses, and what it notices.

#include <ebb/ebb.hpp>
#include <thread>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

#define EXPECT_REFUSED_INSIDE(expression, text) EXPECT_REFUSED(capture([&] { static_cast<void>(expression); })(), text)

TEST(CaptureRules, WhatAReplayCannotRepeatIsRefused) {
  const Tensor x = variable(ones({2}));
  optim::SGD optimizer({x}, {.lr = 1});
  optim::StepLR schedule(optimizer, 100);
  float buffer = 0;
  EXPECT_REFUSED_INSIDE(sum(x).item<float>(), "reading a tensor's value: not possible inside capture()");
  EXPECT_REFUSED_INSIDE(x.to_vector<float>(), "capture()");
  EXPECT_REFUSED_INSIDE(x.data<float>(), "capture()");
  EXPECT_REFUSED_INSIDE((x * 2).data_ptr(), "capture()");
  EXPECT_REFUSED_INSIDE(nonzero(x), "capture()");
  EXPECT_REFUSED_INSIDE(from_blob(&buffer, {1}), "from_blob");
  EXPECT_REFUSED_INSIDE(optimizer.set_lr(2), "set_lr");
  EXPECT_REFUSED_INSIDE(schedule.step(), "schedule");
  EXPECT_REFUSED_INSIDE(*datasets::Loader({x, x}).begin(), "Loader");
  EXPECT_EQ(sum(x).item<float>(), 2);  // nothing is left recording
}

TEST(CaptureRules, StateMadeOnFirstUseIsFineButNewStateOnEachCallIsNot) {
  Tensor state;
  const auto lazy = capture([&] {
    if (!state.defined()) state = zeros({2});
    state += 1;
  });
  for (int i = 0; i < 5; ++i) lazy();
  EXPECT_MATCHES(state, full({2}, 5.0));
  EXPECT_EQ(lazy.stats().replays, 3);

  const auto rebinding = capture([&] { return state = state + 1; });
  rebinding();
  EXPECT_REFUSED(rebinding(), "keeps a new tensor (f32[2])");
}

TEST(CaptureRules, AssignmentToAClosedOverHandleIsNoticed) {
  const Tensors choices{full({}, 2), full({}, 3)};
  Tensor factor = choices[0];
  const auto step = capture([&](const Tensor& x) { return x * factor; });
  for (const int choice : {0, 0, 1, 1, 0}) {
    factor = choices[choice];
    EXPECT_EQ(step(full({}, 1)).item<int>(), 2 + choice);
  }
  EXPECT_EQ(step.stats().recordings, 3);
}

TEST(CaptureRules, NumbersAreFrozenUntilAReset) {
  int factor = 2;
  const auto step = capture([&](const Tensor& x) { return nn::Dropout(0)(x) * factor; });
  step(ones({}));
  factor = 3;
  EXPECT_EQ(step(ones({})).item<int>(), 2);
  step.reset();
  EXPECT_EQ(step(ones({})).item<int>(), 3);
}

TEST(CaptureRules, ModesOfTheCallerChooseThePlan) {
  const Tensor w = variable(ones({2, 2}));
  const auto step = capture([&](const Tensor& x) { return matmul(x, w); });
  const Tensor x = ones({2, 2});
  for (int i = 0; i < 2; ++i) {
    EXPECT_TRUE(step(x).requires_grad());
    const NoGrad no_grad;
    EXPECT_FALSE(step(x).requires_grad());
    const Autocast autocast;
    EXPECT_EQ(step(x).dtype(), DType::bf16);
  }
  EXPECT_EQ(step.stats().replays, 3);
}

TEST(CaptureRules, NoGradientIsLostAtTheBoundary) {
  const Tensor w = variable(ones({2}));
  const auto forward = capture([&](const Tensor& x) { return x * w; });
  for (int i = 0; i < 3; ++i) EXPECT_REFUSED(sum(forward(ones({2})) + w).backward(), "captured step");
  EXPECT_FALSE(w.grad().defined());
  EXPECT_REFUSED(capture([](const Tensor& x) { sum(x).backward(); })(w * 2), "captured step");
}

TEST(CaptureRules, AReplayCountsAsAWriteToWhatAGraphHasSaved) {
  const Tensor w = variable(ones({2}));
  const Tensor closed = ones({2});
  const Tensor given = ones({2});
  const auto step = capture([&](const Tensor& x) { closed += x += 1; });
  step(given);
  for (const Tensor& saved : {closed, given}) {
    const Tensor loss = sum(w * saved);
    step(given);
    EXPECT_REFUSED(loss.backward(), "overwritten");
  }
}

TEST(CaptureRules, ChecksOfValuesAreRepeated) {
  const auto step = capture([](const Tensor& x) { return floor_divide(6, x); });
  EXPECT_EQ(step(full({}, 2)).item<int>(), 3);
  EXPECT_REFUSED(step(full({}, 0)), "division by zero");
}

TEST(CaptureRules, HooksSeeEagerCallsAndAnInnerCaptureJoinsTheOuter) {
  const auto inner = capture([](const Tensor& x) { return exp(x); });
  const auto outer = capture([&](const Tensor& x) { return inner(x) + 1; });
  for (int i = 0; i < 3; ++i) EXPECT_MATCHES(outer(full({}, i * 1.0)), exp(full({}, i * 1.0)) + 1);
  const Tensor x = zeros({});
  std::string seen;
  const TraceHook hook([&](const TraceEvent& event) { seen += event.name; }, {});
  outer(x);
  EXPECT_EQ(seen, "expadd");
}

TEST(CaptureRules, ThreadsTakeTurns) {
  const auto step = capture([](const Tensor& x) { return sum(x * x); });
  const auto work = [&](int value) {
    for (int i = 0; i < 200; ++i) EXPECT_EQ(step(full({3}, value * 1.0)).item<int>(), 3 * value * value);
  };
  const std::jthread other(work, 2);
  work(3);
}

}  // namespace
}  // namespace ebb::test
