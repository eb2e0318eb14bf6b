// A captured step against the same step run eagerly, on the tested device: every backend's tests link this file.

#include <cmath>
#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

/// A plan changes no bit on the CPU. Some algorithms of cuDNN, emulated too, sum in any order.
double tolerance() { return tested_device() == Device::cpu ? 0 : 1e-9; }

Tensor draw(const Shape& shape) { return randn(shape, {DType::f64, tested_device()}); }
Tensor filled(const Shape& shape, double value) { return full(shape, value, {DType::f64, tested_device()}); }

struct Net : nn::Module {
  nn::Conv2d& conv = add("conv", nn::Conv2d(2, 3, 3, {.padding = 1}));
  nn::BatchNorm2d& norm = add("norm", nn::BatchNorm2d(3));
  nn::Dropout& dropout = add("dropout", nn::Dropout(0.3));
  nn::Linear& head = add("head", nn::Linear(12, 4));

  Tensor operator()(const Tensor& x) const { return head(dropout(nn::max_pool2d(relu(norm(conv(x))), 2).flatten(1))); }
};

/// A model in training, whose steps are captured or not.
struct Trainee {
  template <class F>
  std::function<Tensor(const Tensor&, const Tensor&)> wrap(F f) {
    if (!is_captured) return f;
    auto captured = capture(f, {.frozen = is_frozen});
    stats.emplace_back([captured] { return captured.stats(); });
    return captured;
  }

  Tensor loss_of(const Tensor& x, const Tensor& y) const { return nn::cross_entropy(model(x), y); }

  auto training_step() {
    return wrap([this](const Tensor& x, const Tensor& y) {
      optimizer.zero_grad();
      Tensor loss = loss_of(x, y);
      loss.backward();
      optim::clip_grad_norm_(model.parameters(), 1);
      optimizer.step();
      return loss;
    });
  }

  /// Keeps each result, on a new batch each time.
  template <class Step>
  void run(const Step& step, int count, int64_t batch = 5) {
    for (int i = 0; i < count; ++i) {
      const Tensor x = draw({batch, 2, 4, 4}).to(model.head.weight.dtype());
      seen.push_back(step(x, randint(0, 4, {batch}, {.device = tested_device()})).detach());
    }
  }

  static Net made() {
    manual_seed(1);
    Net model;
    model.to(DType::f64);
    model.to(tested_device());
    return model;
  }

  bool is_captured;
  bool is_frozen = false;
  Net model = made();
  optim::SGD optimizer{model.parameters(), {.lr = 0.1, .momentum = 0.5}};
  Tensors seen{};
  std::vector<std::function<CaptureStats()>> stats{};
};

/// How many calls may record, by default and frozen. A scenario that breaks the frozen promise has no second number.
struct Recordings {
  int64_t by_default;
  std::optional<int64_t> frozen{};
};

/// The same results, weights, statistics and gradients either way.
void expect_as_eager(const std::function<void(Trainee&)>& scenario, Recordings most, double allowed = tolerance()) {
  const auto outcome_of = [&](Trainee& trainee) {
    scenario(trainee);
    Tensors outcome = trainee.seen;
    for (const auto& [name, tensor] : trainee.model.state_dict()) outcome.push_back(tensor);
    for (const Tensor& parameter : trainee.model.parameters()) {
      if (parameter.grad().defined()) outcome.push_back(parameter.grad());
    }
    return outcome;
  };
  Trainee eager{false};
  const Tensors expected = outcome_of(eager);
  for (const bool is_frozen : {false, true}) {
    if (is_frozen && !most.frozen) continue;
    SCOPED_TRACE(is_frozen ? "frozen" : "default");
    Trainee captured{true, is_frozen};
    const Tensors actual = outcome_of(captured);
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_MATCHES(actual[i], expected[i], allowed) << "tensor " << i;
    int64_t recordings = 0;
    for (const auto& stats : captured.stats) {
      recordings += stats().recordings;
      EXPECT_GE(stats().replays, 2);
    }
    // On a GPU, each tensor that keeps moving may cost one more, which gives it a fixed place.
    EXPECT_LE(recordings, is_frozen ? most.frozen : most.by_default + (tested_device() == Device::cpu ? 0 : 3));
  }
}

TEST(Capture, TrainsWithDropoutAndBatchStatisticsAndLeavesKeptResultsAlone) {
  expect_as_eager([](Trainee& t) { t.run(t.training_step(), 6); }, {1, 1});
}

TEST(Capture, ASmallerLastBatchGetsAPlanOfItsOwn) {
  expect_as_eager(
      [](Trainee& t) {
        const auto step = t.training_step();
        for (int epoch = 0; epoch < 3; ++epoch) {
          t.run(step, 3, 3);
          t.run(step, 1, 2);
          t.run(step, 1, 7);
        }
      },
      {3, 3});
}

TEST(Capture, FollowsTrainAndEvalOfAnySubmodule) {
  expect_as_eager(
      [](Trainee& t) {
        const auto step = t.training_step();
        for (int round = 0; round < 2; ++round) {
          t.model.train();
          t.run(step, 2);
          t.model.norm.eval();
          t.run(step, 2);
          t.model.eval();
          t.run(step, 2);
        }
      },
      {3});
}

TEST(Capture, FollowsSchedulesAndSeeds) {
  expect_as_eager(
      [](Trainee& t) {
        const auto step = t.training_step();
        optim::OneCycleLR schedule(t.optimizer, 0.2, 8);
        for (int i = 0; i < 7; ++i) {
          t.run(step, 1);
          schedule.step();
          if (i == 4) manual_seed(9);
        }
        t.optimizer.set_momentum(0, 0);  // another rule, and so another plan
        t.run(step, 2);
      },
      {2});
}

TEST(Capture, InferenceSeesTrainingLoadingAndWritesByTheHost) {
  expect_as_eager(
      [](Trainee& t) {
        const auto step = t.training_step();
        const auto infer = t.wrap([&](const Tensor& x, const Tensor& /*y*/) {
          const NoGrad no_grad;
          t.model.eval();
          Tensor logits = t.model(x);
          t.model.train();
          return logits;
        });
        t.run(infer, 4);
        t.run(step, 3);
        t.run(infer, 1);
        t.model.load_state_dict(Net().state_dict());
        t.run(infer, 1);
        t.run(step, 1);
        if (tested_device() != Device::cpu) return;
        const std::span<double> weights = t.model.conv.weight.data<double>();
        for (int i = 0; i < 2; ++i) {
          t.run(infer, 1);
          weights[i] += 1;
        }
        t.run(infer, 1);
      },
      {3, 3});
}

TEST(Capture, EagerStepsAndKeptGradientsFitBetweenReplays) {
  expect_as_eager(
      [](Trainee& t) {
        const auto step = t.training_step();
        for (int i = 0; i < 3; ++i) {
          t.run(step, 3);
          t.seen.push_back(t.model.head.weight.grad());
          t.run(step, 1);
          t.run(
              [&](const Tensor& x, const Tensor& y) {
                Tensor loss = t.loss_of(x, y);
                loss.backward();
                t.optimizer.step();
                return loss;
              },
              1);
        }
      },
      {1, 1});
}

TEST(Capture, GradientsAccumulateAcrossCallsAndPassBetweenSteps) {
  expect_as_eager(
      [](Trainee& t) {
        const auto accumulate = t.wrap([&](const Tensor& x, const Tensor& y) {
          Tensor loss = t.loss_of(x, y);
          loss.backward();
          return loss;
        });
        const auto update = t.wrap([&](const Tensor& x, const Tensor& /*y*/) {
          t.optimizer.step();
          t.optimizer.zero_grad();
          return x;
        });
        for (int i = 0; i < 4; ++i) {
          t.run(accumulate, 3);
          t.run(update, 1);
        }
      },
      {3, 3});
}

TEST(Capture, RecordsAnewAfterFreezingAndConversion) {
  expect_as_eager(
      [](Trainee& t) {
        const auto step = t.training_step();
        t.run(step, 3);
        t.model.conv.set_requires_grad(false);
        t.run(step, 3);
        t.model.to(DType::f32);
        t.model.to(DType::f64);
        t.run(step, 3);
      },
      {3}, tolerance() * 1000);
}

TEST(Capture, CheckpointsDrawTheSameNumbersTwice) {
  expect_as_eager(
      [](Trainee& t) {
        t.run(t.wrap([&](const Tensor& x, const Tensor& /*y*/) {
          t.optimizer.zero_grad();
          const Tensor loss = sum(checkpoint([&](const Tensor& h) { return t.model.head(t.model.dropout(h)); },
                                             x.flatten(1).slice(1, 0, 12)));
          loss.backward();
          t.optimizer.step();
          return loss + multinomial(filled({5}, 1), 1) + randperm(9, {.device = tested_device()});
        }),
              8);
      },
      {1, 1});
}

TEST(Capture, ArgumentsMayAliasEachOtherAndWhatTheStepCloses) {
  const Tensor total = filled({4}, 1);
  const auto f = [&](const Tensor& a, const Tensor& b) {
    const Tensor before = b * 2;
    a += 1;
    total += b;
    return before + b * total;
  };
  const auto run = [&](const auto& step) {
    total.fill_(1);
    const Tensor x = filled({6}, 2);
    const Tensor y = filled({4}, 3);
    const std::vector<std::pair<Tensor, Tensor>> calls{{y, y},
                                                       {x.slice(0, 0, 4), y},
                                                       {y, x.slice(0, 2)},
                                                       {y, y},
                                                       {x.slice(0, 1, 5), x.slice(0, 0, 4)},
                                                       {total, y},
                                                       {y, total},
                                                       {x.slice(0, 2), y},
                                                       {y, x.slice(0, 1, 5)}};
    Tensors results;
    for (const auto& [a, b] : calls) results.push_back(step(a, b));
    return cat({cat(results), x, y, total});
  };
  EXPECT_MATCHES(run(capture(f)), run(f));
  const auto captured = capture(f, {.frozen = true});
  EXPECT_MATCHES(run(captured), run(f));
  EXPECT_EQ(captured.stats().replays, 3);
  EXPECT_EQ(captured.stats().eager_calls, 4);
}

TEST(Capture, NumbersPositionsAndHostDataThatChangeOnEveryCallShareAPlan) {
  const auto outcome = [](bool is_captured) {
    manual_seed(2);
    const Tensor cache = filled({12, 4}, 0);
    const Tensor w = variable(draw({4, 4}));
    optim::SGD optimizer({w}, {.lr = 0.1});
    optim::StepLR schedule(optimizer, 1, {.gamma = 0.9});
    const auto f = [&](const Tensor& x, int position) {
      const double heat = 1 / (position + 1.0);
      optimizer.zero_grad();
      const Tensor h = addmm(full_like(x, heat), x, w, {.alpha = heat}) * tensor(heat).to(tested_device());
      const Tensor loss = sum(nn::scaled_dot_product_attention(h, h, h, {.scale = heat}) * heat);
      loss.backward();
      optimizer.step();
      schedule.step();
      cache[position] =
          h.detach()[position % 3] + sum(cache, 0) + (x.to(DType::f16) - heat)[0] + ((x > 0) * position)[0];
      return loss.detach();
    };
    const auto step = capture(f);
    Tensors seen;
    for (int i = 1; i < 12; ++i) seen.push_back(is_captured ? step(draw({3, 4}), i) : f(draw({3, 4}), i));
    EXPECT_LE(step.stats().recordings, 3);
    EXPECT_EQ(step.stats().eager_calls, 0);
    return cat({stack(seen), cache.flatten(), w.detach().flatten()});
  };
  EXPECT_MATCHES(outcome(true), outcome(false), tolerance());
}

/// The parameter is whether the step is frozen.
struct EitherCapture : testing::TestWithParam<bool> {
  template <class F>
  static auto captured(F f) {
    return capture(f, {.frozen = GetParam()});
  }
};
INSTANTIATE_TEST_SUITE_P(Capture, EitherCapture, testing::Bool());

TEST_P(EitherCapture, AnArgumentThatWasAClosedOverTensorNeedNotStayOne) {
  const Tensor closed = filled({2}, 10);
  const auto step = captured([&](const Tensor& a, const Tensor& b) { return a + 2 * b + 3 * closed; });
  EXPECT_MATCHES(step(closed, closed), filled({2}, 60));
  for (int i = 0; i < 3; ++i) EXPECT_MATCHES(step(filled({2}, i), filled({2}, 2)), filled({2}, 34 + i));
  EXPECT_EQ(step.stats().recordings, GetParam() ? 1 : 2);
}

TEST_P(EitherCapture, AVariableAsAnArgumentGetsItsOwnGradient) {
  const auto step = captured([](const Tensor& w) { sum(w * w).backward(); });
  const Tensors variables{variable(filled({2}, 1)), variable(filled({2}, 3))};
  for (int i = 0; i < 8; ++i) step(variables[i % 2]);
  EXPECT_MATCHES(variables[0].grad(), filled({2}, 8));
  EXPECT_MATCHES(variables[1].grad(), filled({2}, 24));
  EXPECT_GE(step.stats().replays, 4);
}

TEST_P(EitherCapture, TakesAndReturnsAnyNestingOfTensors) {
  const auto step = captured([](const Tensors& terms, const std::pair<Tensor, Tensor>& pair) {
    const Tensor total = sum(stack(terms), 0);
    return std::tuple(Tensors{total, total, pair.first}, pair.second, total.slice(0, 1).expand({2, 1}));
  });
  for (int i = 0; i < 8; ++i) {
    const int terms = 2 + i % 2;
    const auto [list, absent, view] = step(Tensors(terms, filled({2}, i)), std::pair(filled({}, -i), Tensor()));
    EXPECT_MATCHES(stack({list.at(0), list.at(1)}), filled({2, 2}, terms * i));
    EXPECT_MATCHES(list.at(2), filled({}, -i));
    EXPECT_FALSE(absent.defined());
    EXPECT_MATCHES(view, filled({2, 1}, terms * i));
  }
  EXPECT_EQ(step.stats().recordings, 2);
}

TEST_P(EitherCapture, AResultCanBeTheNextArgument) {
  const auto step =
      captured([](const Tensor& state) { return flip(state, 0) * tensor({1.0, 2.0}, {.device = tested_device()}); });
  Tensor state = filled({2}, 1);
  for (int i = 0; i < 8; ++i) state = step(state);
  EXPECT_MATCHES(state, filled({2}, 16));
}

TEST_P(EitherCapture, MovesArgumentsAndResultsBetweenDevices) {
  const auto step = captured(
      [](const Tensor& x) { return exp((x.to(tested_device()) * 2).to(Device::cpu)).to(tested_device()) + 1; });
  for (int i = 0; i < 5; ++i) EXPECT_MATCHES(step(full({3}, i, {DType::f64})), filled({3}, std::exp(2 * i) + 1), 1e-14);
}

TEST_P(EitherCapture, ABadLabelIsAnErrorOfThatReplayAlone) {
  const auto step = captured([](const Tensor& labels) { return nn::cross_entropy(filled({1, 2}, 0), labels); });
  const auto loss_for = [&](int64_t label) {
    return step(full({1}, label, {.device = tested_device()})).item<double>();
  };
  for (int i = 0; i < 4; ++i) loss_for(1);
  EXPECT_REFUSED(loss_for(2), "label 2");
  EXPECT_DOUBLE_EQ(loss_for(0), std::log(2));
}

}  // namespace
}  // namespace ebb::test
