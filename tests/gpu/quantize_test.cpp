#include "gpu/compare.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

TEST(Quantized, WeightsStandForTheSameNumbers) {
  manual_seed(1);
  for (const int bits : {8, 4}) {
    for (const DType dtype : kFloatingDtypes) {
      expect_as_on_cpu([&](const Tensors& x) { return nn::dequantize(nn::quantize(x[0], {.bits = bits}), 70, dtype); },
                       {randn({9, 70})});
    }
  }
}

/// The CPU rounds no input in f64.
TEST(Quantized, AModelRunsAndPassesGradientsOn) {
  for (const int bits : {8, 4}) {
    manual_seed(2);
    nn::Sequential model(nn::Linear(45, 70), nn::Tanh(), nn::Linear(70, 6));
    nn::Embedding table(20, 45);
    for (nn::Module* part : std::array<nn::Module*, 2>{&model, &table}) {
      nn::quantize(*part, {.bits = bits});
      part->to(DType::f64);
    }
    const Tensor tokens = randint(0, 20, {2, 5});
    const Tensor shift = variable(randn({2, 5, 45}, {DType::f64}));
    const Tensor expected = model(table(tokens) + shift);
    sum(expected).backward();

    for (nn::Module* part : std::array<nn::Module*, 2>{&model, &table}) {
      part->to(DType::f32);
      part->to(gpu());
    }
    const Tensor own = variable(shift.detach().to(DType::f32).to(gpu()));
    const auto step = capture([&](const Tensor& ids) {
      const Tensor y = model(table(ids) + own);
      return Tensors{y.detach(), grad({sum(y)}, {own})[0]};
    });
    for (int call = 0; call < 4; ++call) {
      const Tensors actual = step(tokens.to(gpu()));
      EXPECT_MATCHES(actual[0].to(Device::cpu), expected.to(DType::f32), 1e-5);
      EXPECT_MATCHES(actual[1].to(Device::cpu), shift.grad().to(DType::f32), 1e-5);
    }
  }
}

}  // namespace
}  // namespace ebb::test
