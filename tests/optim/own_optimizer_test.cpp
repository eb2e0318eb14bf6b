// Optimizers as a user would write them, with the public headers alone.

#include <ebb/ebb.hpp>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

class OwnAdam : public optim::Optimizer {
 public:
  OwnAdam(const Tensors& parameters, double lr) : Optimizer("OwnAdam") { add_group(parameters, lr, 0.9); }

  void step() override {
    calls += 1;
    update_each([](const Update& u) {
      u["mean"] += (1 - u.momentum) * (u.grad - u["mean"]);
      u["square"] += 0.001 * (u.grad * u.grad - u["square"]);
      u["largest"].copy_(maximum(u["largest"], max(abs(u.grad))));
      u.values -=
          u.lr / (1 - pow(u.momentum, u.step)) * u["mean"] / (sqrt(u["square"] / (1 - pow(0.999, u.step))) + 1e-8);
    });
  }

  const Tensor& calls = add_state("calls", zeros({}, {DType::i64}));

 private:
  std::vector<StateEntry> state_entries(size_t /*group*/, const Shape& shape) const override {
    return {{"largest", {}}, {"mean", shape}, {"square", shape}};
  }
};

template <class Optimizer>
struct Training {
  template <class Options>
  Training(DType dtype, const Options& options)
      : weight(variable(linspace(-1, 2, 6).reshape({2, 3}).to(dtype))), optimizer({weight, unused}, options) {}

  void step() {
    optimizer.zero_grad();
    sum(sin(weight * 3)).backward();
    optimizer.step();
  }

  Tensor weight;
  Tensor unused = variable(ones({2}));
  Optimizer optimizer;
};

TEST(OwnOptimizer, FollowsSchedulesAndCaptureAsABuiltInOneDoes) {
  Training<optim::Adam> expected(DType::f64, optim::AdamOptions{.lr = 0.1});
  Training<OwnAdam> own(DType::f64, 0.1);
  const auto step = capture([&] { own.step(); });
  for (int i = 0; i < 8; ++i) {
    expected.step();
    step();
    for (optim::Optimizer* optimizer : std::array<optim::Optimizer*, 2>{&expected.optimizer, &own.optimizer}) {
      optimizer->set_lr(0.1 / (i + 2));
      optimizer->set_momentum(0, 0.8);
    }
  }
  EXPECT_MATCHES(own.weight.detach(), expected.weight.detach(), 1e-12);
  EXPECT_MATCHES(own.unused.detach(), ones({2}));
  EXPECT_EQ(step.stats().replays, 7);
  EXPECT_EQ(own.optimizer.calls.item<int>(), 8);
}

TEST(OwnOptimizer, ResumesFromAFileToTheSameBits) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const TemporaryFolder folder;
    Training<OwnAdam> first(dtype, 1e-4);
    for (int i = 0; i < 3; ++i) first.step();
    save_safetensors(folder.path() / "state.safetensors", first.optimizer.state_dict());

    Training<OwnAdam> second(dtype, 0.5);
    second.weight.detach().copy_(first.weight.detach());
    second.optimizer.load_state_dict(load_safetensors(folder.path() / "state.safetensors"));
    for (int i = 0; i < 60; ++i) {
      first.step();
      second.step();
    }
    EXPECT_MATCHES(second.weight.detach(), first.weight.detach());
    const StateDict state = second.optimizer.state_dict();
    for (const auto& [name, tensor] : first.optimizer.state_dict()) EXPECT_MATCHES(state.at(name), tensor) << name;
    EXPECT_EQ(state.at("shared.calls").item<int>(), 63);
    // Each step is far below what bf16 can add to 1.
    EXPECT_NE(second.weight[0][0].item<float>(), -1);
  }
}

TEST(OwnOptimizer, AWriteToTheRateLastsForOneUpdate) {
  struct Halving : optim::Optimizer {
    Halving(const Tensors& parameters, int number) : Optimizer("Halving number " + std::to_string(number)) {
      add_group(parameters, 1);
    }
    void step() override {
      update_each([](const Update& u) { u.values -= (u.lr *= 0.5) * u.grad; });
    }
  };
  const Tensor weight = variable(zeros({1}));
  Halving optimizer({weight}, 1);
  weight.set_grad(ones({1}));
  for (int i = 0; i < 2; ++i) optimizer.step();
  EXPECT_EQ(weight.item<float>(), -1);
  EXPECT_REFUSED(Halving({weight}, 2).load_state_dict(optimizer.state_dict()), "kind is Halving number 1");
}

TEST(OwnOptimizer, RefusesAStateThatDoesNotFit) {
  Training<OwnAdam> own(DType::f32, 0.1);
  own.step();
  StateDict state = own.optimizer.state_dict();
  state.erase("state.0.square");
  state.erase("shared.calls");
  state["state.0.largest"] = ones({2});
  for (const char* problem : {"state.0.square is missing", "shared.calls is missing", "state.0.largest has shape [2]"})
    EXPECT_REFUSED(own.optimizer.load_state_dict(state), problem);
  EXPECT_REFUSED(optim::Adam({own.weight, own.unused}).load_state_dict(own.optimizer.state_dict()), "kind is OwnAdam");
}

}  // namespace
}  // namespace ebb::test
