// What a frozen step refuses, and what it notices.

#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

template <class F>
auto freeze(F f) {
  return capture(f, {.frozen = true});
}

#define EXPECT_REFUSED_INSIDE(expression, text) EXPECT_REFUSED(freeze([&] { static_cast<void>(expression); })(), text)

TEST(Frozen, WhatAReplayCannotRepeatIsRefused) {
  const Tensor x = variable(ones({2}));
  optim::SGD optimizer({x}, {.lr = 1});
  optim::StepLR schedule(optimizer, 100);
  float buffer = 0;
  EXPECT_REFUSED_INSIDE(sum(x).item<float>(), "reading a tensor's value: not possible inside a frozen capture()");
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

TEST(Frozen, StateMadeOnFirstUseIsFineButNewStateOnEachCallIsNot) {
  Tensor state;
  const auto lazy = freeze([&] {
    if (!state.defined()) state = zeros({2});
    state += 1;
  });
  for (int i = 0; i < 5; ++i) lazy();
  EXPECT_MATCHES(state, full({2}, 5.0));
  EXPECT_EQ(lazy.stats().replays, 3);

  const auto rebinding = freeze([&] { return state = state + 1; });
  rebinding();
  EXPECT_REFUSED(rebinding(), "keeps a new tensor (f32[2])");
}

TEST(Frozen, AStepThatHasCaughtAnErrorIsNotReplayed) {
  const auto catching = freeze([](const Tensor& index) {
    try {
      return index_select(ones({2}), 0, index);
    } catch (const Error&) {
      return zeros({1});
    }
  });
  EXPECT_EQ(catching(tensor({7})).item<int>(), 0);
  EXPECT_EQ(catching(tensor({1})).item<int>(), 1);
}

TEST(Frozen, AConstantMayBeFilledAgainAndAGradientGivenFromOutside) {
  const Tensor flat = zeros({2});
  const Tensor w = variable(ones({1}));
  const auto step = freeze([&] {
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

TEST(Frozen, AnEagerCallAlsoGivesNewTensors) {
  const Tensor total = ones({});
  const auto step = freeze([&](const Tensor& x) { return total += x; });
  step(ones({}));
  const Tensor kept = step(total);
  step(total);
  EXPECT_EQ(step.stats().eager_calls, 2);
  EXPECT_EQ(kept.item<int>(), 4);
}

TEST(Frozen, NumbersAreFrozenUntilAReset) {
  int factor = 2;
  const auto step = freeze([&](const Tensor& x) { return nn::Dropout(0)(x) * factor; });
  step(ones({}));
  factor = 3;
  EXPECT_EQ(step(ones({})).item<int>(), 2);
  step.reset();
  EXPECT_EQ(step(ones({})).item<int>(), 3);
}

TEST(Frozen, IsTheDefaultWithoutTheLock) {
  int calls = 0;
  const auto count = [&] { ++calls; };
  for (const auto& step :
       {capture(count, {.thread_safe = false}), capture(count, {.thread_safe = false, .frozen = false})}) {
    for (int i = 0; i < 3; ++i) step();
  }
  EXPECT_EQ(calls, 1 + 3);
}

TEST(Frozen, RecordsAgainOnceATensorOfItsIsGone) {
  Tensor bias = ones({});
  const auto step = freeze([&] { return bias + 1; });
  for (int i = 0; i < 3; ++i) {
    bias = full({}, 1.0 * i);
    for (int call = 0; call < 2; ++call) EXPECT_EQ(step().item<int>(), i + 1);
  }
  EXPECT_EQ(step.stats().replays, 3);
}

TEST(Frozen, RecordsAgainOnceAModuleHasMovedEvenIfItsOldWeightsLiveOn) {
  nn::Linear model(1, 1, {.bias = false});
  const auto step = freeze([&] { return model.weight.detach() * 2; });
  for (int i = 0; i < 2; ++i) step();
  const StateDict old = model.state_dict();
  model.to(DType::f64);
  EXPECT_MATCHES(step(), model.weight.detach() * 2);
}

TEST(Frozen, RefusesToAssignToAnArgument) {
  Tensor h = zeros({});
  int count = 0;
  EXPECT_REFUSED(freeze([](Tensor& own) { own = own + 1; })(h), "assigns to an argument");
  EXPECT_REFUSED(freeze([](int& own) { ++own; })(count), "assigns to an argument");
  EXPECT_REFUSED(freeze([](const auto& /*references*/) {})(std::tie(h)), "frozen step's arguments");
}

TEST(Frozen, TakesNumbersAndPlainStructsAndHasAPlanForEachNumber) {
  const nn::LSTM lstm(2, 3);
  const auto step = freeze([&](const datasets::Batch& batch, double scale, const std::optional<Tensor>& offset) {
    return std::pair(lstm(batch.inputs * scale + offset.value_or(zeros({}))), batch.inputs.size(0));
  });
  for (int i = 0; i < 8; ++i) {
    const Tensor x = randn({4, 1, 2});
    const std::optional<Tensor> offset = i % 4 < 2 ? std::nullopt : std::optional(ones({}));
    const auto [result, length] = step(datasets::Batch{x, {}}, i % 2 + 0.5, offset);
    EXPECT_MATCHES(result.output, lstm(x * (i % 2 + 0.5) + (offset ? 1 : 0)).output);
    EXPECT_EQ(length, 4);
  }
  EXPECT_EQ(step.stats().recordings, 4);
}

TEST(Frozen, RefusesOtherTypesByName) {
  struct Tree {
    std::vector<Tree> children;
  };
  struct WithArray {
    Tensor parts[2];  // NOLINT(modernize-avoid-c-arrays)
  };
  struct Derived : nn::RNNOutput {
    Tensor more;
  };
  const auto step = freeze([](const auto& /*argument*/) {});
  EXPECT_REFUSED(step("text"), "frozen step's arguments");
  EXPECT_REFUSED(step(Tree()), "frozen step's arguments");
  EXPECT_REFUSED(step(WithArray()), "frozen step's arguments");
  EXPECT_REFUSED(step(Derived()), "frozen step's arguments");
  EXPECT_REFUSED(freeze([] { return std::string(); })(), "frozen step's result");
}

TEST(Frozen, KeepsThePlansOfManyShapesAndRunsFurtherOnesEagerly) {
  const auto step = freeze([](const Tensor& x) { return x + 1; });
  for (int round = 0; round < 2; ++round) {
    for (int64_t length = 1; length <= 1100; ++length) ASSERT_EQ(sum(step(zeros({length}))).item<int>(), length);
  }
  EXPECT_EQ(step.stats().recordings, 1024);
  EXPECT_EQ(step.stats().replays, 1024);
}

TEST(Frozen, NoGradientIsLostAtTheBoundary) {
  const Tensor w = variable(ones({2}));
  const auto forward = freeze([&](const Tensor& x) { return x * w; });
  for (int i = 0; i < 3; ++i) EXPECT_REFUSED(sum(forward(ones({2})) + w).backward(), "captured step");
  EXPECT_FALSE(w.grad().defined());
  EXPECT_REFUSED(freeze([](const Tensor& x) { sum(x).backward(); })(w * 2), "captured step");
}

TEST(Frozen, AReplayCountsAsAWriteToWhatAGraphHasSaved) {
  const Tensor w = variable(ones({2}));
  const Tensor closed = ones({2});
  const Tensor given = ones({2});
  const auto step = freeze([&](const Tensor& x) { closed += x += 1; });
  step(given);
  for (const Tensor& saved : {closed, given}) {
    const Tensor loss = sum(w * saved);
    step(given);
    EXPECT_REFUSED(loss.backward(), "overwritten");
  }
}

TEST(Frozen, ChecksOfValuesAreRepeated) {
  const auto step = freeze([](const Tensor& x) { return floor_divide(6, x); });
  EXPECT_EQ(step(full({}, 2)).item<int>(), 3);
  EXPECT_REFUSED(step(full({}, 0)), "division by zero");
}

TEST(Frozen, HooksSeeEagerCallsAndAnInnerCaptureJoinsTheOuter) {
  const auto inner = freeze([](const Tensor& x) { return exp(x); });
  const auto outer = freeze([&](const Tensor& x) { return inner(x) + 1; });
  for (int i = 0; i < 3; ++i) EXPECT_MATCHES(outer(full({}, i * 1.0)), exp(full({}, i * 1.0)) + 1);
  const Tensor x = zeros({});
  std::string seen;
  const TraceHook hook([&](const TraceEvent& event) { seen += event.name; }, {});
  outer(x);
  EXPECT_TRUE(seen.starts_with("expcopyadd")) << seen;
}

}  // namespace
}  // namespace ebb::test
