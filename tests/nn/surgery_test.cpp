// Changing a model that is built already.

#include <ebb/ebb.hpp>
#include <thread>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

struct Doubler : nn::Module {
  Tensor operator()(const Tensor& x) const { return 2 * x; }
};

struct Patient : nn::Module {
  nn::Sequential& body = add("body", nn::Sequential{nn::Linear(2, 3), Doubler(), nn::BatchNorm1d(3)});
  Doubler& doubler = add("doubler", Doubler());
  nn::Linear& head = add("head", nn::Linear(3, 2));
  nn::GRU& gru = add("gru", nn::GRU(2, 2));

  Tensor operator()(const Tensor& x) const { return head(doubler(body(x))); }
};

struct Adapter : nn::Module {
  explicit Adapter(nn::Linear inner) : base(add("base", std::move(inner))) {}
  nn::Linear& base;
  const Tensor& shift = add_parameter("shift", ones({}));
  Tensor operator()(const Tensor& x) const { return base(x) + shift; }
};

TEST(ForwardHooks, SeeAndReplaceInputsAndOutputsInTheirOrder) {
  nn::Sequential model{Doubler(), nn::Identity()};
  std::vector<float> seen;
  const auto note = [&](const Tensor& x, const Tensor& y) {
    seen.insert(seen.end(), {x.item<float>(), y.item<float>()});
  };
  model.at(0).register_forward_pre_hook([](const Tensor& x) { return x + 1; });
  model.at(0).register_forward_hook(note);
  const HookHandle handle = model.at(1).register_forward_hook([](const Tensor&, const Tensor& y) { return y * 10; });
  model.at(1).register_forward_hook(note);
  model.register_forward_hook(note);
  EXPECT_EQ(model(tensor(1.F)).item<float>(), 40);
  EXPECT_EQ(seen, (std::vector<float>{2, 4, 4, 40, 1, 40}));
  handle.remove();
  handle.remove();
  EXPECT_EQ(model(tensor(1.F)).item<float>(), 4);
}

TEST(ForwardHooks, RunOnEveryKindOfLayerAndInCapturedSteps) {
  nn::TransformerEncoderLayer encoder(4, 2, {.dim_feedforward = 3, .dropout = 0});
  nn::LSTM lstm(4, 4);
  nn::LSTMCell cell(4, 4);
  int calls = 0;
  for (nn::Module* root : std::array<nn::Module*, 3>{&encoder, &lstm, &cell}) {
    for (const auto& [name, module] : root->named_modules())
      module->register_forward_hook([&](const Tensor&, const Tensor&) { ++calls; });
  }
  cell.register_forward_hook([](const Tensor&, const Tensor& h) { return h * 0; });
  const auto step = capture([&](const Tensor& x) { return cell(lstm(encoder(x)).output); });
  for (int i = 0; i < 3; ++i) EXPECT_MATCHES(step(ones({2, 4})).h, zeros({2, 4}));
  EXPECT_EQ(calls, 3 * 9);
}

TEST(ForwardHooks, AreRefusedWhereTheyWouldNotRun) {
  Patient model;
  EXPECT_REFUSED(model.doubler.register_forward_pre_hook([](const Tensor&) {}), "derive it from nn::HookedModule");
}

TEST(GradientHooks, GetTheWholeGradientOnceAndMayChangeIt) {
  const Tensor x = variable(ones({2}));
  const Tensor h = x * 2;
  int calls = 0;
  register_hook(h, [&](const Tensor& g) { return ++calls, g * 10; });
  retain_grad(h);
  retain_grad(h);
  const HookHandle clip = register_hook(x, [](const Tensor& g) { return clamp(g, 0, 50); });
  const Tensor loss = sum(h + checkpoint([](const Tensor& v) { return v * 2; }, h));
  loss.backward({}, {.retain_graph = true});
  EXPECT_EQ(calls, 1);
  EXPECT_MATCHES(x.grad(), full({2}, 50.0));
  clip.remove();
  EXPECT_MATCHES(grad(loss, {x})[0], full({2}, 60.0));
  EXPECT_MATCHES(h.grad(), full({2}, 30.0));
}

TEST(GradientHooks, MustKeepTheShape) {
  const Tensor x = variable(ones({2}));
  register_hook(x, [](const Tensor& g) { return sum(g); });
  EXPECT_REFUSED(sum(x).backward(), "got f32[2] on cpu, and returned f32[]");
  EXPECT_REFUSED(register_hook(ones({}), [](const Tensor&) {}), "does not require a gradient");
}

TEST(SetSubmodule, OfTheSameTypeKeepsReferencesGood) {
  Patient model;
  const Tensor& old_weight = model.head.weight;
  model.set_submodule("head", nn::Linear(3, 5));
  model.set_submodule("body.1", Doubler()).register_forward_pre_hook([](const Tensor&) {});
  model.set_submodule("gru", nn::GRU(7, 2));
  EXPECT_EQ(model(randn({4, 2})).shape(), (Shape{4, 5}));
  EXPECT_EQ(model.head.weight.size(0), 5);
  EXPECT_EQ(model.state_dict().at("gru.weight_ih_l0").size(1), 7);
  EXPECT_FALSE(old_weight.defined());
}

TEST(SetSubmodule, OfAnotherTypeTakesTheCalls) {
  Patient model;
  model.eval();
  const Tensor x = randn({4, 2});
  const Tensor before = model(x);
  model.set_submodule("head", Adapter(std::move(model.head)));
  EXPECT_MATCHES(model(x), before + 1, 1e-6);
  EXPECT_TRUE(model.state_dict().contains("head.base.weight"));
  EXPECT_FALSE(model.state_dict().contains("head.weight"));

  model.set_submodule("head", nn::Identity());
  model.set_submodule("body.1", nn::Lambda([](const Tensor& h) { return h * 0 + 1; }));
  model.set_submodule("body.2", nn::ReLU());
  const Patient moved = std::move(model);
  EXPECT_MATCHES(moved(x), full({4, 3}, 2.0));
  EXPECT_EQ(moved.parameters().size(), 6);
  EXPECT_NO_THROW(moved.body.at<nn::ReLU>(2));
}

TEST(SetSubmodule, RefusesWhatWouldNotTakeEffect) {
  Patient model;
  EXPECT_REFUSED(model.set_submodule("body.3", nn::ReLU()), "no submodule \"body.3\"");
  EXPECT_REFUSED(model.set_submodule("doubler", nn::ReLU()), "cannot pass its calls on");
  EXPECT_REFUSED(model.set_submodule("gru", nn::ReLU()), "cannot pass its calls on");
  EXPECT_REFUSED(model.set_submodule("head", nn::GRU(3, 2)), "cannot pass its calls on");
  EXPECT_REFUSED(model.get_submodule<nn::ReLU>("body.0"), "has another type: Linear");
  EXPECT_EQ(model(randn({4, 2})).shape(), (Shape{4, 2}));
}

TEST(Sequential, TakesFunctions) {
  const nn::Sequential model{relu, [](const Tensor& x) { return x + 1; }, Doubler()};
  EXPECT_MATCHES(model(tensor({-1.F, 1.F})), tensor({2.F, 4.F}));
}

TEST(DeepCopy, HasTheStateAndSharesNothing) {
  Patient model;
  model.to(DType::f64);
  model.tie_parameter("gru.bias_hh_l0", model.get_parameter("gru.bias_ih_l0"));
  set_requires_grad(model.head.bias, false);
  const Tensor x = randn({4, 2}, {DType::f64});
  model(x);
  model.body.eval();
  const Tensor random_state = get_rng_state();
  const Patient copy = nn::deep_copy(model);
  EXPECT_MATCHES(get_rng_state(), random_state);
  const Tensor expected = model(x);
  for (const auto& [name, values] : model.state_dict()) values.fill_(0);
  EXPECT_MATCHES(copy(x), expected);
  EXPECT_EQ(copy.parameters().size(), model.parameters().size());
  EXPECT_TRUE(copy.head.weight.requires_grad() && !copy.head.bias.requires_grad());
  EXPECT_TRUE(copy.is_training() && !copy.body.at(2).is_training());
  EXPECT_REFUSED(nn::deep_copy(model.head, [] { return nn::Linear(3, 3); }),
                 "has weight [2, 3] where the function has made weight [3, 3]");
  model.set_submodule("head", nn::Linear(3, 2));
  EXPECT_REFUSED(nn::deep_copy(model), "a replaced Linear \"head\" where its constructor makes Linear");
  EXPECT_MATCHES(nn::deep_copy(model, [] { return Patient(); }).head.weight, model.head.weight);
}

TEST(AveragedModel, FollowsItsFormulaAlsoInAFrozenStep) {
  const auto make = [] { return nn::BatchNorm1d(1); };
  const nn::BatchNorm1d model = make();
  nn::AveragedModel plain(nn::deep_copy(model, make), {.use_buffers = true});
  nn::AveragedModel ema(make(), {.decay = 0.75});
  const auto update = capture([&] { plain.update_parameters(model), ema.update_parameters(model); }, {.frozen = true});
  for (const double value : {4, 8, 0, 4}) {
    for (const auto& [name, values] : model.state_dict()) values.fill_(value);
    update();
  }
  EXPECT_MATCHES(plain.module.weight, tensor({4.F}), 1e-6);
  EXPECT_MATCHES(plain.module.running_mean, tensor({4.F}), 1e-6);
  EXPECT_MATCHES(ema.module.weight, tensor({3.8125F}));
  EXPECT_MATCHES(ema.module.running_var, tensor({4.F}));
  EXPECT_EQ(ema.state_dict().at("n_averaged").item<int>(), 4);
  EXPECT_REFUSED(ema.update_parameters(nn::BatchNorm1d(2)), "weight [1] where the model has weight [2]");
  ema.to(DType::bf16);
  EXPECT_REFUSED(ema.update_parameters(model), "call to(DType::f32)");
}

TEST(WeightNorm, KeepsTheFunctionAndComesOffAgain) {
  nn::Conv1d layer(2, 3, 2);
  const Tensor x = randn({1, 2, 4});
  const Tensor before = layer(x);
  nn::weight_norm(layer);
  const auto step = capture([&] { return layer(x); }, {.frozen = true});
  for (int i = 0; i < 3; ++i) EXPECT_MATCHES(step(), before, 1e-6);
  const auto call_often = [&] {
    for (int i = 0; i < 50; ++i) EXPECT_MATCHES(layer(x), before, 1e-6);
  };
  std::thread other(call_often);
  call_often();
  other.join();
  EXPECT_REFUSED(nn::weight_norm(layer), "has no parameter \"weight\"");
  EXPECT_REFUSED(nn::remove_spectral_norm(layer), "has no such norm");
  nn::remove_weight_norm(layer);
  EXPECT_MATCHES(layer(x), before, 1e-6);
  EXPECT_EQ(layer.parameters().size(), 2);
}

TEST(WeightNorm, TakesTheNamesOfParametrizations) {
  nn::Sequential model{nn::weight_norm(nn::Linear(2, 1, {.bias = false})),
                       nn::spectral_norm(nn::Linear(1, 1, {.bias = false}))};
  model.load_state_dict({{"0.parametrizations.weight.original0", tensor({{10.F}})},
                         {"0.parametrizations.weight.original1", tensor({{3.F, 4.F}})},
                         {"1.parametrizations.weight.original", tensor({{-7.F}})},
                         {"1.parametrizations.weight.0._u", tensor({1.F})},
                         {"1.parametrizations.weight.0._v", tensor({-1.F})}});
  EXPECT_MATCHES(model(ones({2})), tensor({-14.F}), 1e-6);
}

TEST(SpectralNorm, ConvergesAndSurvivesTwoCallsBeforeBackward) {
  nn::Linear layer(2, 2, {.bias = false});
  layer.weight.detach().copy_(tensor({{3.F, 0.F}, {0.F, 1.F}}));
  nn::spectral_norm(layer, {.n_power_iterations = 10});
  sum(layer(eye(2)) + layer(eye(2))).backward();
  nn::remove_spectral_norm(layer);
  EXPECT_MATCHES(layer.weight, tensor({{1.F, 0.F}, {0.F, 1.F / 3}}), 1e-5);
}

}  // namespace
}  // namespace ebb::test
