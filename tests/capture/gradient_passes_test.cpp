// The passes that work on slices and on the backward pass change no bit of a random model's gradients.

#include <ebb/ebb.hpp>

#include "support/expect.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

/// It keeps the shape [batch, channels, length].
Tensor any_block(Dice& dice, const Tensor& x, const Tensor& earlier, const Tensor& scale) {
  const int64_t dim = dice.between(0, 2);
  const Tensors halves = chunk(x, 2, dim);
  switch (dice.between(0, 9)) {
    case 0: return cat({tanh(halves[0]) * sigmoid(halves[1]), halves[dice.between(0, 1)]}, dim);
    case 1: return cat({halves[1] + 1, chunk(earlier, 2, dim)[0] * halves[0]}, dim);
    case 2: return x * tanh(x.slice(dim, 1, 2));
    case 3: return nn::relu6(x * 4);
    case 4: {
      const Tensor argument = x * 4 + earlier;
      const Tensor clamped = nn::relu6(argument);
      return dice.coin() ? clamped * argument : clamped + earlier;
    }
    case 5: return nn::group_norm(x, 2, scale) + earlier;
    case 6: return nn::relu6(nn::batch_norm(x, {}, {}, scale, scale, {.training = true}));
    case 7: return nn::layer_norm(x, x.size(2)) * earlier;
    case 8: return x.transpose(1, 2).contiguous().transpose(1, 2);
    default: {
      const Tensor y = x * 2;
      y.slice(dim, 0, {}, 2) += tanh(halves[0]);
      return y;
    }
  }
}

TEST(GradientPasses, KeepEveryBit) {
  const Threads threads(3);
  for (uint32_t seed = 0; seed < 120; ++seed) {
    manual_seed(seed);
    Dice sizes(seed);
    const Shape shape{2 * sizes.between(1, 3), 2 * sizes.between(1, 20), 2 * sizes.between(1, seed % 8 == 0 ? 300 : 9)};
    const DType dtype = std::array{DType::f32, DType::bf16, DType::f64}[seed % 3];
    const Tensor weight = variable(randn(shape, {dtype}));
    const Tensor scale = variable(randn({shape[1]}, {dtype}));
    const Tensor labels = randint(0, shape[1] * shape[2], {shape[0]});
    const auto f = [&](const Tensor& x) {
      Dice dice(seed);
      Tensors values{x * weight};
      for (int block = 0; block < 5; ++block)
        values.push_back(any_block(dice, values.back(), values[dice.between(0, block)], scale));
      const Tensor loss = nn::cross_entropy((values.back() * scale.unsqueeze(1)).flatten(1), labels);
      Tensors results = grad({loss}, {weight, scale});
      results.push_back(values[dice.between(0, 5)].detach());
      return results;
    };
    const auto step = capture(f);
    for (int call = 0; call < 4; ++call) {
      const Tensor x = randn(shape, {dtype});
      const Tensors expected = f(x);
      const Tensors actual = step(x);
      for (size_t i = 0; i < expected.size(); ++i) EXPECT_MATCHES(actual[i], expected[i]) << "seed " << seed;
    }
    EXPECT_GT(step.stats().replays, 0) << "seed " << seed;
  }
}

}  // namespace
}  // namespace ebb::test
