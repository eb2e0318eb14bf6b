// Infinity and NaN mean on every path what they mean in the plain sums of products. All on the tested device.

#include <ebb/ebb.hpp>
#include <limits>

#include "operations/here.hpp"
#include "support/expect.hpp"

namespace ebb::test {
namespace {

int64_t count(const Tensor& mask) { return sum(mask).item<int64_t>(); }

TEST(NonFinite, AnInfinityStaysOneInA3x3Convolution) {
  const Tensor x = ones({1, 16, 16, 16});
  x[0][3][8][8] = kInfinity;
  const auto convolve = [weight = here(ones({16, 16, 3, 3}))](const Tensor& input) {
    return relu(nn::conv2d(input, weight, {}, {.padding = 1}));
  };
  const auto captured = capture(convolve);
  for (const Tensor& y : {convolve(here(x)), captured(here(ones_like(x))) * 0 + captured(here(x))}) {
    EXPECT_EQ(count(isinf(y)), 144);
    EXPECT_EQ(count(isnan(y)), 0);
  }
}

TEST(NonFinite, ZerosInAGradientDoNotHideANanWeight) {
  const Tensor x = leaf(ones({4, 8, 12, 12}));
  const Tensor weight = ones({16, 8, 5, 5});
  weight[5][2][1][3] = kNan;
  const Tensor upstream = zeros({4, 16, 8, 8});
  upstream.select(1, 0) = 1;
  nn::conv2d(x, here(weight)).backward(here(upstream));
  EXPECT_EQ(count(isnan(x.grad())), 256);
}

/// One elementwise product for each tap, so that no kernel can skip or reorder any.
Tensor by_definition(const Tensor& x, const Tensor& weight, int64_t padding, bool is_depthwise) {
  const Tensor padded = nn::pad(x, {padding, padding, padding, padding});
  const int64_t size = weight.size(2);
  const int64_t side = padded.size(2) - size + 1;
  Tensor total = zeros({});
  for (int64_t tap = 0; tap < size * size; ++tap) {
    const Tensor window = padded.slice(2, tap / size, tap / size + side).slice(3, tap % size, tap % size + side);
    const Tensor factors = weight.flatten(2).select(2, tap).unsqueeze(-1).unsqueeze(-1);
    total = total + (is_depthwise ? window * factors.squeeze(1) : sum(window.unsqueeze(1) * factors, 2));
  }
  return total;
}

TEST(NonFinite, EveryMethodOfConvolutionFollowsTheDefinition) {
  if (tested_device() != Device::cpu) GTEST_SKIP() << "the methods are the CPU's; cuDNN is kept to direct ones";
  struct Case {
    const char* method;
    int64_t channels, size, padding;
    bool is_depthwise, is_sparse;
  };
  for (const Case& c : {Case{"winograd", 16, 3, 1, false, false}, Case{"turned", 16, 5, 2, false, false},
                        Case{"sparse", 8, 5, 2, false, true}, Case{"depthwise", 16, 3, 1, true, false}}) {
    for (size_t odd = 0; odd < 3; ++odd) {
      for (const float value : {kInfinity, kNan}) {
        manual_seed(odd);
        const Tensor upstream = rand({2, 16, 12, 12}) + 1;
        if (c.is_sparse) upstream.slice(1, 1) = 0;
        const Tensors operands{rand({2, c.channels, 12, 12}) + 1,
                               rand({16, c.is_depthwise ? 1 : c.channels, c.size, c.size}) + 1, upstream};
        operands[odd][1][0][0][0] = value;
        const auto results = [&](const auto& convolve) {
          const Tensors factors{leaf(operands[0]), leaf(operands[1])};
          const Tensor y = convolve(factors[0], factors[1]);
          y.backward(upstream);
          return Tensors{y.detach(), factors[0].grad(), factors[1].grad()};
        };
        const Tensors expected =
            results([&](const Tensor& x, const Tensor& w) { return by_definition(x, w, c.padding, c.is_depthwise); });
        const Tensors actual = results([&](const Tensor& x, const Tensor& w) {
          return nn::conv2d(x, w, {}, {.padding = c.padding, .groups = c.is_depthwise ? 16 : 1});
        });
        for (size_t i = 0; i < 3; ++i)
          EXPECT_MATCHES(actual[i], expected[i], 1e-4)
              << c.method << ": " << value << " in " << odd << ", result " << i;
      }
    }
  }
}

TEST(NonFinite, AConvolutionDoesNotOverflowBeforeItsResult) {
  const Tensor y = nn::conv2d(here(full({1, 16, 16, 16}, 3e38)), here(full({16, 16, 3, 3}, 1e-3)));
  EXPECT_MATCHES(y, full({1, 16, 14, 14}, 144 * 3e35), 1e-5);
}

TEST(NonFinite, CausalAttentionHidesALaterKeyAndWeighsEveryValue) {
  manual_seed(0);
  const Tensor plain = randn({1, 70, 8});
  const Tensor odd = plain.clone();
  odd[0][69][0] = kNan;
  const auto attend = [&](const Tensor& keys, const Tensor& values) {
    return nn::scaled_dot_product_attention(here(plain), here(keys), here(values), {.is_causal = true});
  };
  EXPECT_EQ(count(isnan(attend(odd, plain))), 8);
  EXPECT_EQ(count(isnan(attend(plain, odd))), 70);
}

TEST(NonFinite, ClampPassesNoGradientThroughNan) {
  const Tensor x = leaf(tensor({kNan, -2.F, 0.5F, 3.F}));
  const Tensor y = clamp(x, 0, 1);
  EXPECT_MATCHES(y, tensor({kNan, 0.F, 0.5F, 1.F}));
  EXPECT_MATCHES(grad(sum(y), {x})[0], tensor({0.F, 0.F, 1.F, 0.F}));
  const Tensor low = leaf(tensor({0.F, 0.F, kNan, 0.F}));
  const Tensors slopes = grad(sum(clamp(x, low)), {x, low});
  EXPECT_MATCHES(slopes[0], tensor({0.F, 0.F, 0.F, 1.F}));
  EXPECT_MATCHES(slopes[1], tensor({0.F, 1.F, 0.F, 0.F}));
}

TEST(NonFinite, AnImpossibleClassCostsNothingIfItHasNoShare) {
  const Tensor logits = leaf(tensor({{1.F, -kInfinity, 2.F}}));
  const Tensor shares = here(tensor({{0.F, 0.F, 1.F}}));
  const Tensor loss = nn::cross_entropy(logits, shares);
  EXPECT_MATCHES(loss, tensor(0.313262F), 1e-6);
  EXPECT_MATCHES(grad(loss, {logits})[0], tensor({{0.268941F, 0.F, -0.268941F}}), 1e-6);
  EXPECT_MATCHES(nn::cross_entropy(logits, here(tensor({{0.F, 0.5F, 0.5F}}))), tensor(kInfinity));

  const Tensor logs = log_softmax(logits, 1);
  const nn::KlDivOptions batchmean{nn::Reduction::batchmean};
  EXPECT_MATCHES(nn::kl_div(logs, shares, batchmean), tensor(0.313262F), 1e-6);
  EXPECT_MATCHES(nn::kl_div(logs, log(shares), {nn::Reduction::batchmean, true}), tensor(0.313262F), 1e-6);

  const Tensor weight = here(tensor({1.F, 0.F, 1.F}));
  const Tensor labels = here(tensor({1, 2}));
  EXPECT_MATCHES(nn::cross_entropy(logits.expand({2, 3}), labels, {weight}), tensor(0.313262F), 1e-6);
  EXPECT_MATCHES(nn::nll_loss(logs.expand({2, 3}), labels, {weight}), tensor(0.313262F), 1e-6);
  EXPECT_MATCHES(nn::cross_entropy(logits, labels.slice(0, 1), {.weight = weight, .label_smoothing = 0.3}),
                 tensor(0.7F * 0.313262F + 0.1F * 1.626523F), 1e-6);
}

TEST(NonFinite, ACertainLogitCostsNothingIfItIsRight) {
  const Tensor logits = leaf(tensor({kInfinity, -kInfinity, kInfinity, -kInfinity}));
  const Tensor losses = nn::binary_cross_entropy_with_logits(logits, here(tensor({1.F, 0.F, 0.F, 1.F})),
                                                             {.reduction = nn::Reduction::none});
  EXPECT_MATCHES(losses, tensor({0.F, 0.F, kInfinity, kInfinity}));
  EXPECT_MATCHES(grad(sum(losses), {logits})[0], tensor({0.F, 0.F, 1.F, -1.F}));
}

TEST(NonFinite, ARunningProductThatIsZeroStaysZero) {
  const Tensor factors = full({4096}, 1e300, {DType::f64});
  factors[0] = 0;
  EXPECT_MATCHES(cumprod(here(factors), 0), zeros({4096}, {DType::f64}));
}

TEST(NonFinite, AnIntegerDivisorOfZeroAndABadProbabilityAreErrors) {
  EXPECT_REFUSED(floor_divide(here(tensor({4, 4})), here(tensor({2, 0}))), "division by zero");
  EXPECT_REFUSED(bernoulli(here(tensor({0.5F, kNan}))), "from 0 to 1");
}

}  // namespace
}  // namespace ebb::test
