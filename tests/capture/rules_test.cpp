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

TEST(CaptureRules, AnyChangeToAClosedOverHandleIsNoticed) {
  const Tensors choices{full({1}, 2.0), full({1}, 3.0)};
  Tensor bias;
  Tensor other = choices[1];
  const auto step = capture([&] { return nn::linear(ones({1}), ones({1, 1}), bias); });
  const auto expect = [&](int value) {
    for (int i = 0; i < 2; ++i) EXPECT_EQ(step().item<int>(), value);
  };
  expect(1);
  bias = choices[0];
  expect(3);
  std::swap(bias, other);
  expect(4);
  other = std::exchange(bias, choices[0]);
  expect(3);
  EXPECT_EQ(step.stats().recordings, 3);
}

TEST(CaptureRules, SoIsAChangeOfItsShapeOrItsContainer) {
  const auto encode = capture([](const Tensor& x) { return Tensors{x * 2}; });
  Tensors memory;
  Tensor model = zeros({1});
  const auto decode = capture([&] { return memory[0] + sum(ones_like(model)); });
  for (int i = 1; i < 6; ++i) {
    memory = encode(full({}, 1.0 * i));
    EXPECT_EQ(decode().item<int>(), 2 * i + 1);
  }
  model = zeros({5});
  EXPECT_EQ(decode().item<int>(), 15);
}

TEST(CaptureRules, AStepThatChangesItsOwnCourseIsNotReplayed) {
  Tensor front = zeros({});
  Tensor back = zeros({});
  const auto swapping = capture([&] {
    back.copy_(front + 1);
    std::swap(front, back);
  });
  for (int i = 0; i < 5; ++i) swapping();
  EXPECT_EQ(front.item<int>(), 5);

  const auto catching = capture([](const Tensor& index) {
    try {
      return index_select(ones({2}), 0, index);
    } catch (const Error&) {
      return zeros({1});
    }
  });
  EXPECT_EQ(catching(tensor({7})).item<int>(), 0);
  EXPECT_EQ(catching(tensor({1})).item<int>(), 1);
}

TEST(CaptureRules, AConstantMayBeFilledAgainAndAGradientGivenFromOutside) {
  const Tensor flat = zeros({2});
  const Tensor w = variable(ones({1}));
  const auto step = capture([&] {
    const Tensor constant = empty({1});
    const std::span<float> value = constant.data<float>();
    Tensor total = zeros({1});
    for (const float next : {1.F, 2.F}) {
      value[0] = next;
      total = total + constant;
    }
    w.set_grad(flat.slice(0, 1).fill_(0));
    sum(w * total).backward();
  });
  for (int i = 0; i < 3; ++i) {
    w.set_grad({});
    step();
    flat *= 2;
    EXPECT_EQ(w.grad().item<int>(), 6);
  }
  EXPECT_EQ(step.stats().replays, 2);
}

TEST(CaptureRules, AnOptimizersSettingsAreFollowedWhereTheStepReadsThem) {
  optim::SGD optimizer({variable(ones({}))}, {.lr = 1, .momentum = 0.5});
  const auto step = capture([&] { return full({}, optimizer.lr() + *optimizer.momentum()); });
  step();
  optimizer.set_momentum(0, 0.25);
  EXPECT_EQ(step().item<float>(), 1.25);
  optimizer.set_lr(2);
  EXPECT_EQ(step().item<float>(), 2.25);
}

TEST(CaptureRules, AnEagerCallAlsoGivesNewTensors) {
  const Tensor total = ones({});
  const auto step = capture([&](const Tensor& x) { return total += x; });
  step(ones({}));
  const Tensor kept = step(total);
  step(total);
  EXPECT_EQ(step.stats().eager_calls, 2);
  EXPECT_EQ(kept.item<int>(), 4);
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
  EXPECT_TRUE(seen.starts_with("expcopyadd")) << seen;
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
