// Schedules, groups and states must not undo or mistake one another.

#include <cmath>
#include <ebb/ebb.hpp>
#include <numbers>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

optim::SGD make_sgd(double lr = 1) { return optim::SGD({variable(ones({1}))}, {.lr = lr, .momentum = 0.5}); }
double falling(int64_t epoch) { return 1 / (1 + static_cast<double>(epoch)); }

std::vector<double> rates_with_plateau(optim::Optimizer& optimizer, optim::LRScheduler&& schedule) {
  optim::ReduceLROnPlateau plateau(optimizer, {.patience = 0});
  std::vector<double> rates;
  for (const double metric : {1.0, 2.0, 0.5}) {
    schedule.step();
    plateau.step(metric);
    rates.push_back(optimizer.lr());
  }
  return rates;
}

TEST(Schedules, KeepAPlateausCut) {
  optim::SGD sgd = make_sgd();
  EXPECT_MATCHES(tensor(rates_with_plateau(sgd, optim::CosineAnnealingLR(sgd, 10))), tensor({0.9755, 0.0905, 0.0794}),
                 5e-5);
  EXPECT_MATCHES(tensor(rates_with_plateau(sgd, optim::LambdaLR(sgd, falling))), tensor({0.5, 0.1 / 3, 0.025}), 1e-15);
}

TEST(Schedules, ACosineGoesOnFromARateThatWasSet) {
  optim::SGD sgd = make_sgd();
  optim::CosineAnnealingLR cosine(sgd, 10);
  cosine.step();
  sgd.set_lr(sgd.lr() / 10);
  cosine.step();
  EXPECT_NEAR(sgd.lr(), 0.0905, 5e-5);
}

TEST(Schedules, ACosineThatFollowsAnotherScheduleStartsFromTheFirstRate) {
  optim::SGD sgd = make_sgd();
  for (int round = 0; round < 2; ++round) {
    optim::CosineAnnealingLR cosine(sgd, 4);
    for (int epoch = 1; epoch <= 4; ++epoch) {
      cosine.step();
      EXPECT_NEAR(sgd.lr(), (1 + std::cos(std::numbers::pi * epoch / 4)) / 2, 1e-15);
    }
  }
}

TEST(Schedules, MayBeMadeAfterTheOptimizerIsLoaded) {
  optim::SGD first = make_sgd();
  optim::LambdaLR schedule(first, falling);
  for (int i = 0; i < 4; ++i) schedule.step();
  const StateDict current = schedule.state_dict();
  const StateDict version_1{{"last_epoch", current.at("last_epoch")}, {"base_lrs", current.at("base_lrs")}};
  for (const StateDict& state : {current, version_1}) {
    optim::SGD second = make_sgd();
    second.load_state_dict(first.state_dict());
    optim::LambdaLR resumed(second, falling);
    resumed.load_state_dict(state);
    EXPECT_DOUBLE_EQ(second.lr(), 0.2);
  }
}

TEST(Schedules, ResumeWithTheirMomentumAndCuts) {
  optim::SGD first = make_sgd();
  optim::OneCycleLR schedule(first, 1, 20);
  optim::ReduceLROnPlateau plateau(first, {.patience = 0});
  for (int i = 0; i < 3; ++i) {
    schedule.step();
    plateau.step(1);
  }
  optim::SGD second = make_sgd();
  optim::OneCycleLR resumed(second, 1, 20);
  resumed.load_state_dict(schedule.state_dict());
  EXPECT_EQ(second.momentum(), first.momentum());
  schedule.step();
  resumed.step();
  EXPECT_EQ(second.lr(), first.lr());
}

TEST(ParameterGroups, InheritWhatTheyLeaveOut) {
  const Tensors p{variable(ones({1})), variable(ones({1})), variable(ones({1})), variable(ones({1}))};
  optim::AdamW adamw({p[0]}, {.lr = 1e-5, .betas = {0.5, 0.9}, .weight_decay = 100});
  adamw.add_param_group({p[1]});
  adamw.add_param_group({p[2]}, {.betas = {0.25, 0.9}, .weight_decay = 0});
  adamw.add_param_group({p[3]}, optim::AdamWOptions{});
  EXPECT_EQ(std::tuple(adamw.lr(1), adamw.lr(2), adamw.lr(3)), std::tuple(1e-5, 1e-5, 1e-3));
  EXPECT_EQ(std::tuple(adamw.momentum(1), adamw.momentum(2)), std::tuple(0.5, 0.25));
  for (const Tensor& parameter : p) parameter.set_grad(zeros({1}));
  adamw.step();
  EXPECT_MATCHES(cat(p), tensor({0.999F, 0.999F, 1.F, 0.99999F}), 1e-7);

  const auto second_rate = [&](auto optimizer) {
    optimizer.add_param_group({p[1]}, {.weight_decay = 0.1});
    return optimizer.lr(1);
  };
  EXPECT_EQ(second_rate(optim::SGD({p[0]}, {.lr = 1e-5})), 1e-5);
  EXPECT_EQ(second_rate(optim::Adam({p[0]}, {.lr = 1e-5})), 1e-5);
  EXPECT_EQ(second_rate(optim::RMSprop({p[0]}, {.lr = 1e-5})), 1e-5);
  EXPECT_EQ(second_rate(optim::Adagrad({p[0]}, {.lr = 1e-5})), 1e-5);
}

TEST(States, OfAnotherKindAreRefused) {
  const Tensors parameters{variable(ones({1}))};
  optim::Adam adam(parameters);
  EXPECT_REFUSED(adam.load_state_dict(optim::AdamW(parameters).state_dict()), "kind is AdamW but should be Adam");
  EXPECT_REFUSED(optim::StepLR(adam, 1).load_state_dict(optim::CosineAnnealingLR(adam, 1).state_dict()),
                 "kind is CosineAnnealingLR but should be StepLR");
}

TEST(Ties, ThatAnOptimizerWouldMissAreRefused) {
  nn::Sequential model(nn::Linear(2, 2), nn::Linear(2, 2));
  const optim::SGD sgd(model.parameters());
  EXPECT_REFUSED(model.tie_parameter("1.weight", variable(ones({2, 2}))), "before making the optimizer");
  model.tie_parameter("1.weight", model.get_parameter("0.weight"));
  EXPECT_EQ(model.parameters().size(), 3);
}

TEST(ACosineThatTakesOver, StartsFromTheFirstRateAfterAnyWarmUpOrCycle) {
  for (const int warm_up : {0, 1, 2}) {
    optim::SGD sgd({variable(ones({1}))}, {.lr = 1});
    optim::LambdaLR rise(sgd, [](int64_t step) { return static_cast<double>(step) / 3; });
    for (int step = 0; step < warm_up; ++step) rise.step();
    optim::CosineAnnealingLR(sgd, 1).step();
    optim::CosineAnnealingLR(sgd, 2).step();
    EXPECT_DOUBLE_EQ(sgd.lr(), 0.5);
  }
}

TEST(ACosineThatTakesOver, KeepsARateThatWasSetAlsoAfterAResume) {
  optim::SGD sgd({variable(ones({1}))}, {.lr = 1});
  optim::LambdaLR rise(sgd, [](int64_t) { return 0.7; });
  optim::StepLR steps(sgd, 100);
  for (int step = 0; step < 3; ++step) rise.step();
  sgd.set_lr(0.1);
  for (int step = 0; step < 3; ++step) steps.step();
  rise.load_state_dict(rise.state_dict());
  optim::CosineAnnealingLR(sgd, 2).step();
  EXPECT_DOUBLE_EQ(sgd.lr(), 0.05);
}

TEST(Tying, IsFreeOnceTheOptimizerIsGone) {
  nn::Sequential model(nn::Linear(2, 2), nn::Linear(2, 2));
  optim::SGD({model.get_parameter("1.weight")}, {.lr = 1}).step();
  model.tie_parameter("1.weight", model.get_parameter("0.weight"));
  EXPECT_EQ(model.parameters().size(), 3);
}

}  // namespace
}  // namespace ebb::test
