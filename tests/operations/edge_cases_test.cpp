#include <ebb/ebb.hpp>
#include <limits>

#include "operations/here.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

// Inputs that other frameworks have got wrong, on the tested device.

void set_weights(nn::Module& layer, const std::map<std::string, Tensor>& given) {
  for (const Tensor& parameter : layer.parameters()) nn::init::constant_(parameter, 0);
  layer.load_state_dict(given, {.strict = false});
  layer.to(tested_device());
}

TEST(EdgeCases, PoolingKeepsNanAndCeilModeLeavesOutTheOverhang) {
  const Tensor x = leaf(tensor({{3.F, kNan, kNan, 3.F, -kInfinity, -kInfinity}}));
  const Tensor y = nn::max_pool1d(x, 2);
  y.backward(ones_like(y));
  EXPECT_MATCHES(y, tensor({{kNan, kNan, -kInfinity}}));
  EXPECT_MATCHES(x.grad(), tensor({{0.F, 1.F, 1.F, 0.F, 1.F, 0.F}}));
  EXPECT_MATCHES(nn::avg_pool1d(here(tensor({{3.F, 6.F, 9.F, 12.F}})), 3, {2, 1, true}), tensor({{3.F, 9.F, 6.F}}),
                 1e-7);

  const Tensor sevens = leaf(full({1, 2, 2}, 7.0));
  nn::adaptive_max_pool2d(sevens, 1).backward();
  EXPECT_MATCHES(sevens.grad(), tensor({{{1.F, 0.F}, {0.F, 0.F}}}));
}

TEST(EdgeCases, AGruKeepsItsStateAndHiddenBias) {
  nn::GRU gru(1, 1);
  set_weights(gru, {{"weight_ih_l0", tensor({{0}, {0}, {1}})},
                    {"weight_hh_l0", tensor({{0}, {0}, {2}})},
                    {"bias_hh_l0", tensor({0, 0, 1})}});
  for (const Tensor& initial : {Tensor(), here(zeros({1, 1}))}) {
    EXPECT_MATCHES(gru(here(tensor({{1.F}, {0.F}})), initial).output, tensor({{0.452574F}, {0.596760F}}), 1e-6);
  }
}

TEST(EdgeCases, TheLastCellStateHasAGradient) {
  nn::LSTM lstm(1, 1);
  set_weights(lstm, {{"weight_ih_l0", tensor({{0}, {0}, {1}, {0}})}});
  const Tensor x = leaf(zeros({2, 1}));
  const Tensor c0 = leaf(full({1, 1}, 8.0));
  const Tensor c = lstm(x, {{}, c0}).state.c;
  c.backward();
  EXPECT_MATCHES(c, tensor({{2.F}}));
  EXPECT_MATCHES(c0.grad(), tensor({{0.25F}}));
  EXPECT_MATCHES(x.grad(), tensor({{0.25F}, {0.5F}}));
}

TEST(EdgeCases, WhatLiesPastASequencesEndDoesNotMatter) {
  nn::GRU gru(2, 3, {.bidirectional = true});
  gru.to(tested_device());
  const Tensor x = here(randn({4, 2, 2}));
  x.slice(0, 2).select(1, 0) = kNan;
  const auto [output, last] = gru(x, {}, tensor({2, 4}));
  sum(output).backward();
  EXPECT_MATCHES(last.select(1, 0), gru(x.slice(0, 0, 2).select(1, 0)).h_n, 1e-6);
  for (const Tensor& parameter : gru.parameters()) EXPECT_TRUE(all(isfinite(parameter.grad())).item<bool>());
  EXPECT_REFUSED(gru(x, {}, tensor({2, 5})), "GRU: the lengths must be from 0 to the 4 steps");
  EXPECT_REFUSED(gru(x, here(zeros({2, 3}))), "initial state must have shape [2, 2, 3], got [2, 3]");
}

TEST(EdgeCases, SaturatedLogitsStayFinite) {
  const Tensor x = leaf(tensor({120.F, -120.F, 120.F, 0.F}));
  const Tensor losses =
      nn::binary_cross_entropy_with_logits(x, here(tensor({0.F, 1.F, 1.F, 1.F})), {.reduction = nn::Reduction::none});
  EXPECT_MATCHES(losses, tensor({120.F, 120.F, 0.F, 0.693147F}), 1e-6);
  const Tensor slopes = grad(sum(losses), {x}, {.create_graph = true})[0];
  EXPECT_MATCHES(slopes, tensor({1.F, -1.F, 0.F, -0.5F}), 1e-7);
  EXPECT_MATCHES(grad(sum(slopes), {x})[0], tensor({0.F, 0.F, 0.F, 0.25F}), 1e-7);
  for (const Tensor& y : {nn::elu(x), nn::softplus(x), nn::silu(x), nn::gelu(x)})
    EXPECT_TRUE(all(isfinite(grad(sum(y), {x})[0])).item<bool>());
}

TEST(EdgeCases, NoLossBroadcasts) {
  const Tensor column = here(ones({3, 1}));
  const Tensor row = here(ones({3}));
  const std::string both = "shape [3, 1] but the target has [3]";
  EXPECT_REFUSED(nn::l1_loss(column, row), both);
  EXPECT_REFUSED(nn::huber_loss(column, row), both);
  EXPECT_REFUSED(nn::kl_div(column, row), both);
  EXPECT_REFUSED(nn::binary_cross_entropy_with_logits(column, row), both);
}

TEST(EdgeCases, TheRunningVarianceIsUnbiasedAndSaved) {
  const TemporaryFolder folder;
  nn::BatchNorm1d trained(1);
  nn::BatchNorm1d loaded(1);
  trained.to(tested_device());
  trained(here(tensor({{1.F}, {5.F}})));
  EXPECT_REFUSED(trained(here(ones({1, 1}))), "more than one value");
  EXPECT_MATCHES(cat({trained.running_mean, trained.running_var}), tensor({0.3F, 1.7F}), 1e-7);
  save_safetensors(folder.path() / "norm", trained.state_dict());
  loaded.load_state_dict(load_safetensors(folder.path() / "norm"));
  loaded.eval();
  EXPECT_MATCHES(loaded(tensor({{2.F}})), tensor({{1.303837F}}), 1e-6);
  EXPECT_EQ(loaded.num_batches_tracked.item<int64_t>(), 1);
}

TEST(EdgeCases, ALargeMeanCostsNoAccuracy) {
  manual_seed(1);
  const Tensor small = here(randint(-8, 9, {300, 70}).to(DType::f32) / 8);
  const Tensor large = small + 1e6;
  EXPECT_MATCHES(nn::layer_norm(large, 70), nn::layer_norm(small, 70), 1e-6);
  EXPECT_MATCHES(nn::group_norm(large, 2), nn::group_norm(small, 2), 1e-6);
  EXPECT_MATCHES(nn::batch_norm(large, {}, {}, {}, {}, {true}), nn::batch_norm(small, {}, {}, {}, {}, {true}), 1e-6);
  EXPECT_MATCHES(var(large, 1), var(small, 1), 1e-6);
}

TEST(EdgeCases, LargeValuesOverflowNoAttentionAndPoisonNoGradient) {
  const Tensor hundreds = here(full({1, 2, 64}, 100, {DType::f16}));
  EXPECT_MATCHES(nn::scaled_dot_product_attention(hundreds, hundreds, hundreds), hundreds);
  const Tensor x = leaf(tensor({kInfinity, 0.5F}));
  EXPECT_MATCHES(grad(nn::huber_loss(x, zeros_like(x)), {x})[0], tensor({0.5F, 0.25F}));

  const Tensor far = leaf(tensor({0.F, 1.F, 3.F, 7.F, 2.F, 5.F, 1.F}) + 1e7);
  const auto slope = [&](bool create_graph) {
    return grad(nn::layer_norm(far, 7)[2], {far}, {.create_graph = create_graph})[0];
  };
  EXPECT_MATCHES(slope(true), slope(false), 1e-6);
  EXPECT_MATCHES(nn::interpolate(here(arange(4.0).reshape({1, 1, 4})), {.scale_factor = 1.2}),
                 tensor({{{0.F, 0.F, 1.F, 2.F}}}));
}

TEST(EdgeCases, KinksAndZerosFollowPyTorch) {
  const Tensor x = leaf(tensor({0.F, 1.F, 2.F}));
  const auto slope = [&](const Tensor& y) { return grad(sum(y), {x})[0]; };
  EXPECT_MATCHES(slope(clamp(x, 0, 1)), tensor({1.F, 1.F, 0.F}));
  EXPECT_MATCHES(slope(maximum(x, 1)), tensor({0.F, 0.5F, 1.F}));
  EXPECT_MATCHES(slope(prod(x)), tensor({2.F, 0.F, 0.F}));
  EXPECT_MATCHES(slope(norm(x * 0)), zeros({3}));
  EXPECT_MATCHES(slope(ebb::std(x * 0)), zeros({3}));
  EXPECT_MATCHES(slope(nn::kl_div(x, here(tensor({0.F, 1.F, 0.F})), {nn::Reduction::sum})), tensor({0.F, -1.F, 0.F}));
  EXPECT_MATCHES(logsumexp(here(tensor({{-kInfinity, -kInfinity}, {kInfinity, 0.F}, {1e4F, 0.F}})), 1),
                 tensor({-kInfinity, kInfinity, 1e4F}));
  EXPECT_MATCHES(argsort(here(tensor({1.F, kNan, -kInfinity, 1.F, kNan}))), tensor({2, 0, 3, 1, 4}).to(DType::i64));
  EXPECT_REFUSED(remainder(here(tensor({1})), 0), "remainder: integer division by zero");
  EXPECT_MATCHES(floor_divide(here(tensor({INT64_MIN, int64_t{7}})), -1), tensor({INT64_MIN, int64_t{-7}}));
  const Tensor second = grad(sum(grad(sum(lgamma(x)), {x}, {.create_graph = true})[0]), {x}, {.create_graph = true})[0];
  EXPECT_REFUSED(slope(second), "only the first two derivatives");
}

TEST(EdgeCases, AnInfiniteGradientStopsAtTheFirstZeroOfAProduct) {
  const Tensor x = leaf(tensor({4.F, 0.F, 3.F}));
  EXPECT_MATCHES(grad(sum(sqrt(cumprod(x, 0))), {x})[0], tensor({0.25F, kInfinity, 0.F}));
}

TEST(EdgeCases, ZerosHavePyTorchsSign) {
  EXPECT_MATCHES(1 / floor_divide(here(tensor({-0.F, 0.F, 1.F})), 2), tensor({-kInfinity, kInfinity, kInfinity}));
  EXPECT_MATCHES(1 / nan_to_num(here(tensor({-kInfinity})), {0, 0, 0}), tensor({kInfinity}));
}

TEST(EdgeCases, AFrozenStepChecksTheIndicesOfABag) {
  const Tensor table = here(ones({5, 2}));
  const auto step = capture([&](const Tensor& ids) { return nn::embedding_bag(ids, table); }, {.frozen = true});
  for (int call = 0; call < 3; ++call) EXPECT_MATCHES(step(here(tensor({{0, 4}}))), ones({1, 2}));
  EXPECT_REFUSED(step(here(tensor({{0, 5}}))).to(Device::cpu), "shape [5, 2]");
}

TEST(EdgeCases, MixedOperandsThatPyTorchTakes) {
  const Tensor x = here(tensor({3.F, 0.5F}));
  const Tensor mask = here(tensor({true, false}));
  EXPECT_MATCHES(nn::mse_loss(x, mask), tensor(2.125F));
  EXPECT_MATCHES(addcmul(x, mask, x), tensor({6.F, 0.5F}));
  EXPECT_MATCHES(remainder(mask, x), tensor({1.F, 0.F}));
  EXPECT_REFUSED(x - mask, "sub: not defined for bool");
  EXPECT_REFUSED(fmod(mask, mask), "fmod: not defined for bool");
  EXPECT_MATCHES(addr(x, mask, here(tensor({1, 2}))), tensor({{4.F, 2.5F}, {3.F, 0.5F}}));
  EXPECT_MATCHES(nn::linear(x.expand({3, 2}), x, x[0]), full({3}, 12.25));
  EXPECT_MATCHES(nn::rms_norm(x, 2, x.to(DType::bf16)), nn::rms_norm(x, 2, x));
  EXPECT_MATCHES(nn::cross_entropy(x, here(tensor({1}))), nn::cross_entropy(x, here(tensor(1))));
  EXPECT_MATCHES(nn::cross_entropy(x.slice(0, 0, 0), x.slice(0, 0, 0)), tensor(kNan));
}

}  // namespace
}  // namespace ebb::test
