// What else changes between the forward pass and the backward pass.

#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(Recomputation, UpdatesRunningStatisticsOnce) {
  manual_seed(0);
  const Tensor x = variable(randn({8, 3}));
  for (const std::optional<double> momentum : {std::optional(0.1), std::optional<double>()}) {
    const nn::BatchNorm1d plain(3, {.momentum = momentum});
    const nn::BatchNorm1d recomputed(3, {.momentum = momentum});
    const auto nested = [&](const Tensor& input) { return recomputed(checkpoint(std::ref(recomputed), input) * 2); };
    const auto step = capture([&] { sum(checkpoint(nested, checkpoint(nested, x) + 1)).backward(); });
    for (int i = 0; i < 3; ++i) {
      plain(plain(plain(plain(x) * 2) + 1) * 2);
      step();
    }
    for (const auto& [name, values] : plain.state_dict())
      EXPECT_MATCHES(recomputed.state_dict().at(name), values) << name;
  }
}

TEST(Recomputation, SeesTheStateThatTheFirstRunSaw) {
  const Tensor calls = zeros({});
  const auto scale_by_count = [&](const Tensor& input) { return input * (calls += 1).clone(); };
  const Tensor x = variable(ones({}));
  checkpoint(scale_by_count, checkpoint(scale_by_count, x)).backward();
  EXPECT_MATCHES(x.grad(), tensor(2.F));
  EXPECT_MATCHES(calls, tensor(2.F));
}

TEST(WritesThroughPointers, AreFoundByBackward) {
  const Tensor w = variable(ones({100}));
  std::array<float, 200> buffer{};
  const Tensor every_other = from_blob(buffer.data(), {100}, {.strides = Strides{2}});
  const Tensor loss = sum(w * every_other);
  buffer[1] = 1;  // in a gap
  loss.backward({}, {.retain_graph = true});
  buffer[198] = 1;
  EXPECT_REFUSED(loss.backward(), "that mul saved has since been overwritten through a pointer");

  const Tensor owned = ones({100});
  for (int pass = 0; pass < 2; ++pass) {  // the address is first given out after the forward pass, and then before
    const Tensor product = sum(w * owned);
    const std::span<float> values = owned.data<float>();
    product.backward({}, {.retain_graph = true});
    values[3] = -values[3];
    EXPECT_REFUSED(product.backward(), "through a pointer");
  }
}

TEST(Recomputation, UndoesAnAssignmentToABufferAndRefusesOtherChanges) {
  struct Doubling : nn::Module {
    Tensor& scale = add_buffer("scale", ones({1}));
  } layer;
  for (const bool assigns : {true, false}) {
    layer.scale = ones({1});
    const Tensor x = variable(ones({1}));
    const Tensor y = checkpoint(
        [&](const Tensor& v) { return v * (assigns ? layer.scale = layer.scale * 2 : layer.scale *= 2); }, x);
    y.backward({}, {.retain_graph = true});
    y.backward();
    EXPECT_MATCHES(x.grad(), tensor({4.F}));
    EXPECT_MATCHES(layer.scale, tensor({2.F}));
  }
  double gain = 1;
  const Tensor drifting = checkpoint([&](const Tensor& v) { return v * ++gain; }, variable(ones({1})));
  EXPECT_REFUSED(drifting.backward(), "gave other values");
}

}  // namespace
}  // namespace ebb::test
