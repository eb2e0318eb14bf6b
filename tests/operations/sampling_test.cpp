// What draws random numbers, and so has no row in the table. All on the tested device.

#include <ebb/ebb.hpp>

#include "operations/here.hpp"
#include "support/expect.hpp"

namespace ebb::test {
namespace {

using namespace distributions;

constexpr int64_t kDraws = 20000;

TEST(Distributions, SamplesHaveTheirMoments) {
  manual_seed(1);
  const Tensor normal = Normal(here(tensor({1.F, -2.F})), 0.5).sample({kDraws});
  EXPECT_MATCHES(mean(normal, 0), tensor({1.F, -2.F}), 0.01);
  EXPECT_MATCHES(ebb::std(normal, 0), full({2}, 0.5), 0.01);
  const Tensor uniform = Uniform(2, here(tensor(5.F).to(DType::bf16))).sample({kDraws}).to(DType::f32);
  EXPECT_MATCHES(stack({min(uniform), mean(uniform), max(uniform)}), tensor({2.F, 3.5F, 4.97F}), 0.005);
  const Tensor chances = here(tensor({0.F, 0.3F, 0.7F}));
  EXPECT_MATCHES(mean(Bernoulli({chances}).sample({kDraws}), 0), chances, 0.01);
  for (const Chances& given : {Chances{chances * 3}, Chances{.logits = log(chances) + 5}}) {
    const Tensor counts = bincount(Categorical(given).sample({kDraws}));
    EXPECT_MATCHES(counts / kDraws, chances, 0.01);
    EXPECT_EQ(counts[0].item<int>(), 0);
  }
}

TEST(Distributions, OnlyRsamplePassesGradients) {
  const Tensor x = variable(here(tensor({1.0, 2.0})));
  const auto draw = [](const Tensors& in) {
    const LocalSeed seed(2);
    return Normal(in[0][0], in[0][1]).rsample({3}) + Uniform(in[0][0], in[0][1]).rsample({3});
  };
  EXPECT_TRUE(gradcheck(draw, {x}));
  EXPECT_FALSE(Normal(x, 1).sample().requires_grad() || Uniform(0, x).sample().requires_grad());
}

TEST(Distributions, AMaskedActionCountsForNothing) {
  const Tensor logits = variable(here(tensor({0.F, 0.F, 1.F})));
  const Categorical p({.logits = masked_fill(logits, logits > 0, -INFINITY)});
  EXPECT_NEAR(p.entropy().item<double>(), std::log(2), 1e-6);
  EXPECT_TRUE(std::isinf(kl_divergence(Categorical({.logits = logits}), p).item<double>()));
  (p.entropy() + kl_divergence(p, p)).backward();
  EXPECT_MATCHES(logits.grad(), zeros({3}), 1e-6);
}

TEST(Distributions, BadParametersAndValuesAreRefused) {
  const Tensor x = here(tensor({-1.F, 2.F}));
  EXPECT_REFUSED(Normal(0, x), "the scale must be positive");
  EXPECT_REFUSED(Uniform(x, 0), "low must be less than high");
  EXPECT_REFUSED(Uniform(0, 1).log_prob(tensor(2.F)), "outside the range");
  EXPECT_REFUSED(Bernoulli({x}), "from 0 to 1");
  EXPECT_REFUSED(Categorical({x}), "must not be negative");
  EXPECT_REFUSED(Categorical({x, x}), "either probs or logits");
  EXPECT_REFUSED(Categorical({.logits = x}).log_prob(here(tensor(2))).item<float>(), "index 2 is out of range");
}

TEST(Dropout, OfChannelsTakesEachWhole) {
  manual_seed(3);
  const Tensor x = here(ones({40, 50, 2, 3}));
  for (const Tensor& y :
       {nn::Dropout2d(0.25)(x), nn::dropout1d(x.flatten(2), {0.25}), nn::dropout3d(x.unsqueeze(2), {0.25})}) {
    EXPECT_MATCHES(amin(y.flatten(2), 2), amax(y.flatten(2), 2));
    EXPECT_NEAR(mean((y == 0) * 1.0).item<double>(), 0.25, 0.03);
    EXPECT_NEAR(max(y).item<double>(), 4.0 / 3, 1e-6);
  }
  EXPECT_REFUSED(nn::dropout2d(x[0]), "and 2 more dimensions");
}

/// With the identity as values, the result is the weights after dropout.
TEST(Dropout, OfAttentionIsEvenAndIndependent) {
  manual_seed(4);
  const Tensor queries = here(zeros({3, 64, 64}));
  const Tensor weights = nn::scaled_dot_product_attention(queries, queries, here(eye(64)), {.dropout_p = 0.25});
  const Tensor dropped = (weights == 0) * 1.0;
  EXPECT_NEAR(mean(dropped).item<double>(), 0.25, 0.012);
  EXPECT_NEAR(max(weights).item<double>() * 64, 4.0 / 3, 1e-5);
  for (const int64_t dim : {0, 1, 2}) EXPECT_NEAR(mean(dropped * roll(dropped, 1, dim)).item<double>(), 0.0625, 0.008);
}

/// A mask that needs a gradient keeps attention from its kernel.
TEST(Dropout, OfAttentionIsTheSameInTheKernelAndWithoutIt) {
  manual_seed(5);
  const Tensors x{variable(here(randn({2, 37, 5}))), variable(here(randn({2, 70, 5}))), variable(here(randn({70, 3})))};
  for (const bool is_causal : {false, true}) {
    const auto outcome = [&](const Tensor& mask) {
      const LocalSeed seed(6);
      const Tensor y = nn::scaled_dot_product_attention(
          x[0], x[1], x[2], {mask, 0.3, is_causal, {}, false, nn::CausalAlignment::lower_right});
      Tensors all = grad(sum(sin(y)), x, {.retain_graph = true});
      all.push_back(grad(sum(sin(y)), {x[1]}, {.create_graph = true})[0]);
      all.push_back(y);
      return all;
    };
    const Tensors fused = outcome({});
    const Tensors composed = outcome(variable(here(zeros({1}))));
    for (size_t i = 0; i < fused.size(); ++i) EXPECT_MATCHES(fused[i], composed[i], 1e-5) << i;
  }
}

}  // namespace
}  // namespace ebb::test
