#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

struct Tied : nn::Module {
  Tied() { tie_parameter("head.weight", embed.weight); }

  nn::Embedding& embed = add("embed", nn::Embedding(3, 2));
  nn::Linear& head = add("head", nn::Linear(2, 3, {.bias = false}));
};

TEST(TiedWeights, LoadFromAStateThatHasThemOnce) {
  for (const char* name : {"embed.weight", "head.weight"}) {
    Tied model;
    const Tensor values = randn({3, 2});
    EXPECT_TRUE(model.load_state_dict({{name, values}}).missing_keys.empty());
    EXPECT_MATCHES(model.head.weight.detach(), values);
    EXPECT_MATCHES(model.embed.weight.detach(), values);
  }
  EXPECT_REFUSED(Tied().load_state_dict({}), "head.weight is missing");
}

}  // namespace
}  // namespace ebb::test
