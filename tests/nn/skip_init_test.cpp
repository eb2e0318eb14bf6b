#include <ebb/ebb.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

/// Starts its weights in each way that a layer or a user does.
struct Everything : nn::Module {
  Everything() {
    tie_parameter("head.weight", embed.weight);
    nn::init::orthogonal_(lstm.get_parameter("weight_hh_l0"));
    nn::init::normal_(halves[0]);
  }

  Tensor operator()(const Tensor& ids) const {
    const Tensor x = norm(conv((embed(ids) * gain + halves[0]).transpose(1, 2))).transpose(1, 2);
    return head(block(lstm(x).output));
  }

  nn::Embedding& embed = add("embed", nn::Embedding(5, 4, {.padding_idx = 0}));
  nn::Conv1d& conv = add("conv", nn::Conv1d(4, 4, 1));
  nn::BatchNorm1d& norm = add("norm", nn::BatchNorm1d(4));
  nn::LSTM& lstm = add("lstm", nn::LSTM(4, 4));
  nn::TransformerEncoderLayer& block =
      add("block", nn::TransformerEncoderLayer(4, 2, {.dim_feedforward = 8, .dropout = 0}));
  nn::Linear& head = add("head", nn::Linear(4, 5));
  const Tensor& gain = add_parameter("gain", randn({4}) * 0.1 + 1);
  const Tensor& halves = add_parameter("halves", zeros({2, 4}));
};

nn::Linear unfilled_linear() {
  return nn::skip_init([] { return nn::Linear(3, 2); });
}

TEST(SkipInit, DrawsNothingAndTakesNoMemory) {
  const Tensor before = get_rng_state();
  const auto huge = nn::skip_init([] {
    return nn::Sequential(nn::Linear(1 << 20, 1 << 20), nn::Embedding(1 << 30, 1 << 10),
                          nn::TransformerEncoderLayer(1 << 12, 2));
  });
  EXPECT_MATCHES(get_rng_state(), before);
  for (const auto& [name, tensor] : huge.named_parameters())
    EXPECT_TRUE(tensor.device() == Device::meta || tensor.dim() == 1) << name;
  EXPECT_EQ(randn({1}).device(), Device::cpu);
  EXPECT_REFUSED(nn::skip_init([] { return nn::Linear(-1, 2); }), "negative size");
  EXPECT_EQ(randn({1}).device(), Device::cpu);
}

TEST(SkipInit, ALoadedModelTrainsAsTheOriginalDoes) {
  for (const bool assign : {false, true}) {
    Everything original;
    Everything loaded = nn::skip_init([] { return Everything(); });
    optim::SGD optimizer(loaded.parameters(), {.lr = 0.1});
    StateDict state = original.state_dict();
    for (auto& [name, tensor] : state) tensor = tensor.clone();
    loaded.load_state_dict(state, {.assign = assign});

    const Tensor ids = randint(0, 5, {3, 2});
    for (const Everything* model : {&original, &loaded}) sum(sin((*model)(ids))).backward();
    optim::SGD(original.parameters(), {.lr = 0.1}).step();
    optimizer.step();
    for (const auto& [name, tensor] : original.state_dict())
      EXPECT_MATCHES(loaded.state_dict().at(name), tensor) << name;
    EXPECT_EQ(equal(state.at("gain"), loaded.gain), assign);
  }
}

TEST(SkipInit, WeightsThatWereNeverLoadedCannotBeRead) {
  nn::Linear layer = unfilled_linear();
  EXPECT_REFUSED(layer(ones({1, 3})), "load_state_dict()");
  EXPECT_REFUSED(layer.to(Device::cpu), "has no values");
  EXPECT_REFUSED(nn::Linear(3, 2).load_state_dict(layer.state_dict()), "weight is on the meta device");
  layer.load_state_dict({{"weight", ones({2, 3})}}, {.strict = false});
  EXPECT_REFUSED(layer(ones({1, 3})), "has no values");
  EXPECT_REFUSED(layer.bias[0].item<float>(), "has no values");
  EXPECT_EQ(to_string(layer.bias.detach()), "tensor(..., shape=[2], dtype=f32, device=meta)");
}

TEST(SkipInit, WhatIsComputedFromADrawHasNoValuesEither) {
  const Tensors made = nn::skip_init([] {
    const Tensor nudged = ones({3, 3});
    nudged += randn({3});
    const Tensor copied = empty({3, 3});
    copied.copy_(randn({3, 3}));
    return Tensors{eye(3) + 0.01 * randn({3, 3}),
                   randn({3, 3}) * ones({3}),
                   matmul(eye(3), randn({3, 3})),
                   cat({zeros({1, 3}), randn({2, 3})}),
                   cat({randn({2, 3}), zeros({1, 3})}),
                   where(rand({3, 3}) < 0.5, eye(3), 0),
                   index_select(eye(3), 0, randperm(3)),
                   nudged,
                   copied};
  });
  for (const Tensor& tensor : made) {
    EXPECT_EQ(tensor.device(), Device::meta);
    EXPECT_EQ(tensor.shape(), Shape({3, 3}));
  }
  const Tensor table = zeros({2, 3});
  EXPECT_REFUSED(nn::skip_init([&] { return Tensor(table[0].copy_(randn({3}))); }), "use nn::init");
  EXPECT_REFUSED(eye(3) + made[0], "has no values");
}

TEST(SkipInit, WeightsThatAFileLacksCanBeGivenValues) {
  manual_seed(1);
  const Tensor expected = nn::init::kaiming_normal_(empty({2, 3}));
  nn::Linear layer = unfilled_linear();
  EXPECT_REFUSED(nn::init::normal_(layer.weight[0]), "write to the whole parameter");
  EXPECT_REFUSED(layer.bias.detach().copy_(ones({2})), "write to the whole parameter");
  manual_seed(1);
  nn::init::kaiming_normal_(layer.weight);
  nn::init::constant_(layer.bias, 3);
  EXPECT_MATCHES(layer.weight.detach(), expected);
  sum(layer(ones({1, 3}))).backward();
  EXPECT_MATCHES(layer.bias.detach(), full({2}, 3.F));
  EXPECT_MATCHES(layer.weight.grad(), ones({2, 3}));

  nn::Linear other = unfilled_linear();
  other.tie_parameter("weight", layer.weight);
  const NoGrad no_grad;
  other.bias.copy_(layer.bias);
  EXPECT_MATCHES(other(eye(3)), layer(eye(3)));
}

template <class Optimizer>
void expect_to_resume_before_its_model() {
  const auto train = [](const nn::Linear& layer, Optimizer& optimizer) {
    const auto closure = [&] {
      optimizer.zero_grad();
      Tensor loss = sum(pow(layer(eye(3)), 4));
      loss.backward();
      return loss;
    };
    if constexpr (std::same_as<Optimizer, optim::LBFGS>) {
      optimizer.step(closure);
    } else {
      closure();
      optimizer.step();
    }
  };
  const TemporaryFolder folder;
  nn::Linear first(3, 2);
  Optimizer original(first.parameters(), {.lr = 0.1});
  train(first, original);
  save_checkpoint(folder.path() / "run", {{"model", first}, {"optimizer", original}});

  nn::Linear second = unfilled_linear();
  Optimizer resumed(second.parameters());
  load_checkpoint(folder.path() / "run", {{"optimizer", resumed}, {"model", second}});
  train(first, original);
  train(second, resumed);
  EXPECT_MATCHES(second.weight.detach(), first.weight.detach());
}

TEST(SkipInit, AnOptimizerCanBeLoadedBeforeItsParameters) {
  expect_to_resume_before_its_model<optim::Adam>();
  expect_to_resume_before_its_model<optim::LBFGS>();
}

TEST(Assign, TakesTheStatesMemoryAndDtype) {
  const StateDict state{{"weight", ones({2, 3}, {DType::bf16})}, {"bias", arange(2)}};
  nn::Linear layer = unfilled_linear();
  layer.load_state_dict(state, {.assign = true});
  EXPECT_EQ(layer.weight.detach().data<BFloat16>().data(), state.at("weight").data<BFloat16>().data());
  EXPECT_TRUE(layer.weight.requires_grad());
  EXPECT_MATCHES(layer.bias.detach(), tensor({0.F, 1.F}));

  nn::Linear copied = unfilled_linear();
  copied.load_state_dict(state);
  EXPECT_MATCHES(copied.weight.detach(), ones({2, 3}));
}

TEST(Assign, KeepsApartWhatTheModuleKeepsApart) {
  nn::Sequential model(nn::Linear(2, 2), nn::Linear(2, 2));
  const Tensor shared = ones({2, 2});
  const Tensor expanded = ones({1}).expand({2});
  model.load_state_dict({{"0.weight", shared}, {"1.weight", shared}, {"0.bias", expanded}, {"1.bias", expanded}},
                        {.assign = true});
  const StateDict state = model.state_dict();
  state.at("0.weight").fill_(5);
  state.at("0.bias")[0].fill_(5);
  EXPECT_MATCHES(state.at("1.weight"), ones({2, 2}));
  EXPECT_MATCHES(state.at("0.bias"), tensor({5.F, 1.F}));
}

}  // namespace
}  // namespace ebb::test
