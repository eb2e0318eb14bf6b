#include "cuda/fast_paths.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

enum class Mask : uint8_t { none, boolean, additive, of_keys };

struct AttentionCase {
  int64_t heads, key_heads, queries, keys, features, size;
  bool is_causal;
  Mask mask;
};

/// Some queries see no key at all.
Tensor draw_mask(const AttentionCase& own, DType dtype) {
  if (own.mask == Mask::of_keys) return (rand({2, 1, 1, own.keys}) < 0.7) & (arange(own.keys) > 1);
  const Tensor is_seen = (rand({own.heads, own.queries, own.keys}) < 0.6) & (rand({own.queries, 1}) < 0.9);
  return own.mask == Mask::boolean ? is_seen : where(is_seen, randn(is_seen.shape()), -kInfinity).to(dtype);
}

void expect_attention(FastPath path, const AttentionCase& own, DType dtype, Dice& dice, double tolerance) {
  const auto draw = [&](int64_t heads, int64_t rows, int64_t columns) {
    const Tensor values = randn({2, rows, heads, columns}).to(dtype).transpose(1, 2);
    return variable(dice.coin() ? values : dice.any_layout(values));
  };
  const Function attend = [&](const Tensors& x) -> Tensors {
    return {nn::scaled_dot_product_attention(
        x[0], x[1], x[2],
        {.attn_mask = own.mask != Mask::none ? x[3] : Tensor(), .is_causal = own.is_causal, .enable_gqa = true})};
  };
  expect_path(path, attend,
              {draw(own.heads, own.queries, own.features), draw(own.key_heads, own.keys, own.features),
               draw(own.key_heads, own.keys, own.size), draw_mask(own, dtype)},
              {tolerance});
}

constexpr std::array kFlashCases{
    AttentionCase{2, 2, 128, 128, 16, 16, true, Mask::none},
    AttentionCase{4, 2, 9, 21, 64, 64, false, Mask::none},
    AttentionCase{2, 1, 33, 17, 8, 8, true, Mask::none},
    AttentionCase{2, 2, 12, 30, 32, 32, false, Mask::boolean},
    AttentionCase{4, 2, 20, 20, 16, 16, true, Mask::additive},
    AttentionCase{1, 1, 7, 13, 24, 24, false, Mask::of_keys},
    AttentionCase{2, 2, 19, 13, 8, 8, true, Mask::of_keys},
    AttentionCase{2, 2, 11, 13, 8, 8, true, Mask::boolean},
};

TEST(Attention, CudnnTakesHalvesWithMasksAndGroups) {
  manual_seed(1);
  Dice dice(1);
  for (size_t i = 0; i < kFlashCases.size(); ++i) {
    const DType dtype = i % 2 == 0 ? DType::bf16 : DType::f16;
    expect_attention(FastPath::flash_attention, kFlashCases.at(i), dtype, dice, rounding_of(dtype));
  }
}

TEST(Attention, CudnnsGradientCanBeDeterministic) {
  manual_seed(2);
  Dice dice(2);
  const Deterministic deterministic;
  expect_attention(FastPath::flash_attention, kFlashCases[0], DType::bf16, dice, rounding_of(DType::bf16));
}

TEST(Attention, CudnnTakesNewQueriesAgainstACache) {
  manual_seed(6);
  const Function attend = [](const Tensors& x) -> Tensors {
    return {nn::scaled_dot_product_attention(
        x[0], x[1], x[1], {.is_causal = true, .causal_alignment = nn::CausalAlignment::lower_right})};
  };
  expect_path(FastPath::flash_attention, attend, normal_variables({{2, 5, 8}, {2, 40, 8}}, DType::bf16),
              {rounding_of(DType::bf16)});
}

TEST(Attention, CudnnLeavesTheShapesThatItCannotRun) {
  const auto flash_calls = [](const Shape& queries, const Shape& keys) {
    const Tensor k = ones(keys, {DType::bf16, kGpu});
    const auto attend = [&] { nn::scaled_dot_product_attention(ones(queries, {DType::bf16, kGpu}), k, k); };
    const Without tiles(FastPath::tiled_attention);
    return counts_of(FastPath::flash_attention, attend).taken;
  };
  EXPECT_EQ(flash_calls({1, 1, 2, 8}, {1, 1, 2, 8}), 1);
  EXPECT_EQ(flash_calls({1, 1, 2, 8}, {1, 1, 1, 8}), 0);
  EXPECT_EQ(flash_calls({1, 1, 1, 8}, {1, 1, 2, 8}), 0);
}

TEST(Attention, AQueryWhoseScoresAreAllMinusInfinityGivesZeros) {
  const Tensor queries = tensor({-kInfinity, 1.0}, {DType::f32, kGpu}).reshape({2, 1});
  const Tensor keys = ones_like(queries);
  EXPECT_MATCHES(nn::scaled_dot_product_attention(queries, keys, keys).flatten(), tensor({0.F, 1.F}));
}

TEST(Attention, TilesTakeAnyLengthsAndWidths) {
  manual_seed(3);
  Dice dice(3);
  for (int trial = 0; trial < 16; ++trial) {
    const DType dtype = trial % 4 == 3 ? DType::bf16 : DType::f32;
    const int64_t features = std::array{3, 13, 33, 7, 61, 31, 100, 5}.at(trial % 8);
    const AttentionCase own{2,        dice.between(1, 2),        dice.between(1, 70), dice.between(1, 70),
                            features, dice.between(1, features), dice.coin(),         static_cast<Mask>(trial / 4)};
    expect_attention(FastPath::tiled_attention, own, dtype, dice,
                     dtype == DType::bf16 ? 0x1p-5 : 4 * rounding_of(dtype));
  }
}

/// With the identity as values, the result is the weights after dropout. Its gradient shows the same zeros.
TEST(Attention, CudnnDropsTheSameWeightsInBothPassesAndOthersInEachCall) {
  constexpr int64_t kKeys = 64;
  const Tensor queries = zeros({2, 2, kKeys, kKeys}, {DType::bf16, kGpu});
  const Tensor values = variable(eye(kKeys, {DType::bf16, kGpu}).expand(queries.shape()).contiguous());
  const auto attend = [&] {
    const Tensor weights = nn::scaled_dot_product_attention(queries, queries, values, {.dropout_p = 0.25});
    return Tensors{weights, grad(sum(weights * values.detach()), {values})[0]};
  };
  for (const std::function<Tensors()>& step : {std::function(attend), std::function<Tensors()>(capture(attend))}) {
    manual_seed(4);
    Tensors results;
    const auto draw_weights = [&] {
      for (int call = 0; call < 5; ++call) {
        const Tensors both = step();
        EXPECT_MATCHES(both[1].transpose(2, 3), both[0], 0x1p-13);
        results.push_back(both[0].detach().to(DType::f32));
      }
    };
    EXPECT_GT(counts_of(FastPath::flash_attention, draw_weights).taken, 0);
    const Tensor all = stack(results);
    EXPECT_NEAR(mean((all == 0) * 1.0).item<double>(), 0.25, 0.01);
    EXPECT_NEAR(max(all).item<double>() * kKeys, 4.0 / 3, 0.01);
    EXPECT_FALSE(equal(results[3], results[4]));
    manual_seed(4);
    EXPECT_MATCHES(step()[0].to(DType::f32), results[0]);
  }
}

TEST(Attention, TheGradientsOfAProjectionsPiecesGoStraightToTheirPlaces) {
  manual_seed(5);
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const Function attend = [](const Tensors& x) -> Tensors {
      const Tensors heads = chunk(x[0].unflatten(2, {6, -1}).transpose(1, 2), 3, 1);
      return {nn::scaled_dot_product_attention(heads[0], heads[1], heads[2], {.is_causal = true})};
    };
    expect_path(FastPath::gradient_slices, attend, normal_variables({{2, 10, 48}}, dtype),
                {.tolerance = 2 * rounding_of(dtype), .captures = true});
  }
}

}  // namespace
}  // namespace ebb::test
