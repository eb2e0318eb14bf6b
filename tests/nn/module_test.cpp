#include <cmath>
#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

struct Block : nn::Module {
  nn::Linear& fc = add("fc", nn::Linear(2, 3));
  nn::Conv2d& conv = add("conv", nn::Conv2d(1, 1, 2, {.bias = false}));
  Tensor& steps = add_buffer("steps", tensor(0));
};

struct Net : nn::Module {
  const Tensor& scale = add_parameter("scale", ones({3}));
  Block& block = add("block", Block());
  nn::Sequential& head = add("head", nn::Sequential(nn::ReLU(), nn::Linear(3, 1)));

  Tensor operator()(const Tensor& x) const { return head(block.fc(x) * scale); }
};

template <class Named>
std::vector<std::string> names_of(const Named& tensors) {
  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) names.push_back(name);
  return names;
}

TEST(Module, NamesFollowPyTorch) {
  const Net net;
  EXPECT_EQ(names_of(net.named_parameters()),
            (std::vector<std::string>{"scale", "block.fc.weight", "block.fc.bias", "block.conv.weight", "head.1.weight",
                                      "head.1.bias"}));
  EXPECT_EQ(names_of(net.named_buffers()), std::vector<std::string>{"block.steps"});
  EXPECT_EQ(net.state_dict().size(), 7);
  EXPECT_FALSE(net.state_dict().at("scale").requires_grad());
}

TEST(Module, ASharedParameterIsTrainedOnceAndSavedTwice) {
  struct Tied : nn::Module {
    nn::Linear& fc = add("fc", nn::Linear(2, 2));
    const Tensor& again = add_parameter("again", fc.weight);
    Tensor& count = add_buffer("count", zeros({}));
    Tensor& same_count = add_buffer("same_count", count);
    void tie_transposed() { add_parameter("transposed", fc.weight.transpose(0, 1)); }
  };
  EXPECT_REFUSED(Tied().tie_transposed(), "computed from a variable");
  const Tied tied;
  EXPECT_EQ(tied.parameters().size(), 2);
  EXPECT_EQ(tied.buffers().size(), 1);
  EXPECT_EQ(tied.state_dict().size(), 5);
}

TEST(Module, RefusesBadNames) {
  struct Named : nn::Module {
    explicit Named(const std::string& name) {
      add_buffer("taken", ones({1}));
      add(name, nn::ReLU());
    }
  };
  EXPECT_REFUSED(Named("taken"), "already has a \"taken\"");
  EXPECT_REFUSED(Named("a.b"), "contain a dot");
}

TEST(Module, SurvivesAMove) {
  auto original = std::make_unique<Net>();
  const Tensor before = (*original)(ones({2}));
  const Net moved(std::move(*original));
  original.reset();
  EXPECT_MATCHES(moved(ones({2})), before);
}

TEST(Module, ModeReachesEverySubmodule) {
  Net net;
  EXPECT_TRUE(net.block.fc.is_training());
  net.eval();
  EXPECT_FALSE(net.block.fc.is_training());
}

TEST(Module, ToKeepsHandlesGradientsAndOptimizers) {
  Net net;
  optim::Adam optimizer(net.parameters());
  sum(net(ones({2})) + net.scale).backward();
  optimizer.step();
  net.to(DType::f64);
  EXPECT_EQ(net.scale.grad().dtype(), DType::f64);
  EXPECT_EQ(net.block.steps.dtype(), DType::i32);
  optimizer.step();
  EXPECT_MATCHES(net.scale, full({3}, 0.998, {DType::f64}), 1e-6);
  net.zero_grad();
  EXPECT_FALSE(net.scale.grad().defined());
  EXPECT_REFUSED(net.to(Device::cuda), "no cuda backend");
}

TEST(Module, LoadsAnotherModelsState) {
  const Net source;
  Net net;
  source.block.steps = source.block.steps + 5;
  net.to(DType::f64);
  net.load_state_dict(source.state_dict());
  EXPECT_MATCHES(net(tensor({1.0, 2.0})).to(DType::f32), source(tensor({1.F, 2.F})), 1e-6);
  EXPECT_EQ(net.block.steps.item<int>(), 5);
}

TEST(Module, LoadsItsOwnTensorsUnderSwappedNames) {
  Net net;
  const Tensor bias = net.block.fc.bias.detach().clone();
  auto state = net.state_dict();
  std::swap(state["scale"], state["block.fc.bias"]);
  net.load_state_dict(state);
  EXPECT_MATCHES(net.scale, bias);
  EXPECT_MATCHES(net.block.fc.bias, ones({3}));
}

TEST(Module, AFailedLoadListsEveryProblemAndChangesNothing) {
  Net net;
  const Tensor before = net.block.fc.bias.detach().clone();
  auto state = Net().state_dict();
  state["block.fc.weight"] = ones({1, 2});
  state["extra"] = ones({1});
  state.erase("scale");
  EXPECT_REFUSED(net.load_state_dict(state),
                 "block.fc.weight has shape [1, 2] but should have [3, 2]; scale is missing; extra is unexpected");
  EXPECT_REFUSED(net.load_state_dict(state, {.strict = false}), "has shape [1, 2]");
  EXPECT_MATCHES(net.block.fc.bias, before);

  state.erase("block.fc.weight");
  const nn::IncompatibleKeys keys = net.load_state_dict(state, {.strict = false});
  EXPECT_EQ(keys.missing_keys, (std::vector<std::string>{"block.fc.weight", "scale"}));
  EXPECT_EQ(keys.unexpected_keys, std::vector<std::string>{"extra"});
  EXPECT_MATCHES(net.block.fc.bias, state.at("block.fc.bias"));
}

}  // namespace
}  // namespace ebb::test
