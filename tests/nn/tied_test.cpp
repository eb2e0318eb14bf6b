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

}  // namespace
}  // namespace ebb::test
