#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

struct TiedHead : nn::Module {
  TiedHead() { tie_parameter("head.weight", embed.weight); }

  nn::Embedding& embed = add("embed", nn::Embedding(3, 2));
  nn::Linear& head = add("head", nn::Linear(2, 3, {.bias = false}));
};

TEST(TiedWeights, LoadFromAStateThatHasThemOnce) {
  for (const char* name : {"embed.weight", "head.weight"}) {
    TiedHead model;
    const Tensor values = randn({3, 2});
    EXPECT_TRUE(model.load_state_dict({{name, values}}).missing_keys.empty());
    EXPECT_MATCHES(model.head.weight.detach(), values);
    EXPECT_MATCHES(model.embed.weight.detach(), values);
  }
  EXPECT_REFUSED(TiedHead().load_state_dict({}), "head.weight is missing");
}

TEST(TiedWeights, LargeOnesAreComparedToTheirLastElement) {
  nn::Sequential model(nn::Embedding(700, 801), nn::Linear(801, 700, {.bias = false}));
  model.tie_parameter("1.weight", model.get_parameter("0.weight"));
  const StateDict state{{"0.weight", ones({700, 801})}, {"1.weight", ones({700, 801})}};
  EXPECT_TRUE(model.check_state_dict(state).empty());
  state.at("1.weight")[699][800] = 2;
  EXPECT_REFUSED(model.load_state_dict(state), "the two are tied");
}

}  // namespace
}  // namespace ebb::test
