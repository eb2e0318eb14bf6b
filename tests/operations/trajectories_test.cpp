// Fifty steps beside PyTorch's, on the tested device. tests/fixtures/trajectories.py has the other side of each run.

#include <ebb/ebb.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

using namespace optim;

constexpr int64_t kSteps = 50;

class Trajectory {
 public:
  Tensor loss() const {
    for (const Tensor& parameter : parameters) parameter.set_grad({});
    Tensor value = nn::mse_loss(asinh(nn::linear(given("x"), parameters[0], parameters[1])), given("y"));
    value.backward();
    return value;
  }

  void expect(const std::string& name, const std::function<void()>& step, double tolerance = 1e-11) const {
    Tensors path;
    for (int64_t i = 0; i < kSteps; ++i) {
      step();
      path.push_back(cat({parameters[0].detach().flatten(), parameters[1].detach()}));
    }
    EXPECT_MATCHES(stack(path), given(name), tolerance) << name;
  }

  /// `after` gets the step's loss.
  void expect(const std::string& name, Optimizer& optimizer, const std::function<void(double)>& after) const {
    expect(name, [&] {
      const Tensor value = loss();
      optimizer.step();
      after(value.item<double>());
    });
  }

  Tensors parameters{variable(given("weight").clone()), variable(given("bias").clone())};

 private:
  static Tensor given(const std::string& name) { return fixture("trajectories").at(name).to(tested_device()); }
};

template <class Method, class Options>
void expect_optimizer(const std::string& name, const Options& options) {
  const Trajectory run;
  Method optimizer(run.parameters, options);
  run.expect(name, optimizer, [](double) {});
}

AdamW two_groups(const Tensors& parameters) {
  AdamW optimizer({parameters[0]}, {.lr = 0.05});
  optimizer.add_param_group({parameters[1]}, {.lr = 0.01, .weight_decay = 0});
  return optimizer;
}

SGD plain_sgd(const Tensors& parameters) { return SGD(parameters, {.lr = 0.3}); }

void expect_schedule(const std::string& name, const auto& make_optimizer, const auto& make_schedule) {
  const Trajectory run;
  auto optimizer = make_optimizer(run.parameters);
  auto schedule = make_schedule(optimizer);
  run.expect(name, optimizer, [&](double) { schedule.step(); });
}

TEST(Trajectories, OfTheOptimizers) {
  for_each_instruction_set([] {
    expect_optimizer<AdamW, AdamWOptions>("adamw", {.lr = 0.02, .weight_decay = 0.1});
    expect_optimizer<Adam, AdamOptions>("amsgrad", {.lr = 0.05, .betas = {0.8, 0.9}, .amsgrad = true});
    expect_optimizer<RMSprop, RMSpropOptions>("rmsprop", {});
    expect_optimizer<RMSprop, RMSpropOptions>("rmsprop_tuned", {0.005, 0.9, 1e-3, 0.1, 0.5, true});
    expect_optimizer<Adagrad, AdagradOptions>("adagrad", {0.1, 0.02, 0.01, 0.5});
  });
}

TEST(Trajectories, OfTheSchedules) {
  expect_schedule("groups", two_groups, [](Optimizer& o) { return StepLR(o, 7, {0.5}); });
  expect_schedule("cosine", plain_sgd, [](Optimizer& o) { return CosineAnnealingLR(o, 30, {0.01}); });
  expect_schedule("lambda", plain_sgd,
                  [](Optimizer& o) { return LambdaLR(o, [](int64_t i) { return 1 / (2 + static_cast<double>(i)); }); });
  expect_schedule("one_cycle", two_groups, [](Optimizer& o) { return OneCycleLR(o, {0.1, 0.03}, kSteps); });
  expect_schedule("one_cycle_linear", plain_sgd,
                  [](Optimizer& o) { return OneCycleLR(o, 0.2, kSteps, {0.25, AnnealStrategy::linear}); });

  const Trajectory run;
  SGD optimizer(run.parameters, {.lr = 0.5});
  ReduceLROnPlateau plateau(optimizer,
                            {.factor = 0.5, .patience = 2, .threshold = 0.05, .cooldown = 3, .min_lr = 0.03});
  run.expect("plateau", optimizer, [&](double loss) { plateau.step(loss); });
  EXPECT_EQ(optimizer.lr(), 0.03);
}

TEST(Trajectories, OfSchedulesThatScaleOrHavePhases) {
  const auto expect = [](const std::string& name, const auto& make_schedule) {
    expect_schedule(name, [](const Tensors& parameters) { return SGD(parameters, {0.3, 0.5}); }, make_schedule);
  };
  expect("exponential", [](Optimizer& o) { return ExponentialLR(o, 0.9); });
  expect("multiplicative", [](Optimizer& o) {
    return MultiplicativeLR(o, [](int64_t i) { return 1 - 1 / static_cast<double>(1 + i); });
  });
  expect("multi_step", [](Optimizer& o) { return MultiStepLR(o, {3, 9, 9}, {0.5}); });
  expect("polynomial", [](Optimizer& o) { return PolynomialLR(o, {40, 2}); });
  expect("restarts", [](Optimizer& o) { return CosineAnnealingWarmRestarts(o, 5, {2, 0.01}); });
  expect("cyclic", [](Optimizer& o) { return CyclicLR(o, 0.01, 0.2, {4, 7, CyclicLROptions::Mode::triangular2}); });
  expect("sequential", [](Optimizer& o) {
    return SequentialLR(
        o, {LinearLR(o, {0.1, 1, 5}), CosineAnnealingLR(o, 15), ConstantLR(o, {0.5, 4}), StepLR(o, 6, {0.5})},
        {8, 20, 30});
  });
}

TEST(Trajectories, ASequenceOfSchedulesResumesInAnyPhase) {
  struct Run {
    SGD optimizer{{variable(zeros({1}))}, {.lr = 1}};
    SequentialLR schedule{optimizer, {LinearLR(optimizer), CosineAnnealingLR(optimizer, 9)}, {3}};
  };
  Run whole;
  for (int epoch = 0; epoch < 7; ++epoch) {
    Run resumed;
    resumed.schedule.load_state_dict(whole.schedule.state_dict());
    for (Run* run : {&whole, &resumed}) run->schedule.step();
    EXPECT_EQ(resumed.optimizer.lr(), whole.optimizer.lr());
  }
}

TEST(Trajectories, OfMuon) {
  const std::map<std::string, MuonOptions> runs{{"muon", {.lr = 0.02}},
                                                {"muon_tuned",
                                                 {.lr = 0.02,
                                                  .weight_decay = 0,
                                                  .momentum = 0.5,
                                                  .nesterov = false,
                                                  .adjust_lr_fn = MuonScaling::match_rms_adamw}}};
  for (const auto& [name, options] : runs) {
    const Trajectory run;
    Muon optimizer({run.parameters[0]}, options);
    // Each step of 0.02 is rounded to bf16 several times, and not in PyTorch's order on every device.
    run.expect(name, [&] { run.loss(), optimizer.step(); }, 5e-3);
    EXPECT_REFUSED(optimizer.add_param_group({run.parameters[1]}), "only matrices");
  }
}

TEST(Trajectories, ACosineFollowsAWarmUp) {
  SGD optimizer({variable(zeros({1}))}, {.lr = 1});
  LambdaLR warm_up(optimizer, [](int64_t epoch) { return static_cast<double>(epoch) / 4; });
  CosineAnnealingLR cosine(optimizer, 2);
  for (int i = 0; i < 4; ++i) warm_up.step();
  cosine.step();
  EXPECT_DOUBLE_EQ(optimizer.lr(), 0.5);
}

TEST(Trajectories, WithClipping) {
  for (const bool by_norm : {true, false}) {
    const Trajectory run;
    SGD optimizer = plain_sgd(run.parameters);
    run.expect(by_norm ? "clip_norm" : "clip_value", [&] {
      run.loss();
      by_norm ? static_cast<void>(clip_grad_norm_(run.parameters, 0.1)) : clip_grad_value_(run.parameters, 0.03);
      optimizer.step();
    });
  }
}

TEST(Trajectories, OfLbfgs) {
  constexpr LineSearch kWolfe = LineSearch::strong_wolfe;
  const std::map<std::string, LBFGSOptions> runs{{"lbfgs", {0.1, 2, 9, 1e-7, 1e-9, 5}},
                                                 {"lbfgs_wolfe", {1, 1, 9, 1e-7, 1e-9, 3, kWolfe}},
                                                 {"lbfgs_wolfe_far", {30, 1, 20, 1e-7, 1e-9, 100, kWolfe}},
                                                 {"lbfgs_wolfe_near", {0.01, 3, 12, 1e-4, 1e-9, 100, kWolfe}}};
  for (const auto& [name, options] : runs) {
    const Trajectory run;
    LBFGS optimizer(run.parameters, options);
    // The cubics of the line search subtract losses that are nearly equal.
    run.expect(name, [&] { optimizer.step([&] { return run.loss(); }); }, 1e-8);
    EXPECT_REFUSED(optimizer.step(), "needs a closure");
  }
}

}  // namespace
}  // namespace ebb::test
