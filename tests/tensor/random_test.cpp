#include <ebb/tensor/capture.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/primitives/philox.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/trace.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

TEST(Random, OneSeedGivesOneStreamOnAnyThreadCount) {
  const auto draw = [](int threads, uint64_t seed) {
    const Threads scope(threads);
    manual_seed(seed);
    const Tensor first = randn({10'001});
    return first + rand({10'001});
  };
  EXPECT_MATCHES(draw(1, 7), draw(3, 7));
  EXPECT_FALSE(equal(draw(1, 7), draw(1, 8)));
  EXPECT_FALSE(equal(rand({4}), rand({4})));
}

TEST(Random, HasTheRightMoments) {
  manual_seed(1);
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64}) {
    const Tensor uniform = rand({100'000}, {dtype}).to(DType::f64);
    EXPECT_GE(min(uniform).item<double>(), 0);
    EXPECT_LT(max(uniform).item<double>(), 1);
    EXPECT_NEAR(mean(uniform).item<double>(), 0.5, 0.006);
    const Tensor normal = randn({50'000, 2}, {dtype}).to(DType::f64);
    EXPECT_NEAR(mean(normal).item<double>(), 0, 0.015);
    EXPECT_NEAR(mean(pow(normal, 2)).item<double>(), 1, 0.02);
    EXPECT_NEAR(mean(pow(normal, 4)).item<double>(), 3, 0.15);
    EXPECT_NEAR(mean(normal.select(1, 0) * normal.select(1, 1)).item<double>(), 0, 0.02);
  }
}

TEST(Random, IntegersCoverTheirRange) {
  manual_seed(2);
  const Tensor counts = sum(randint(-2, 3, {10'000, 1}) == arange(-3, 4), 0);
  EXPECT_MATCHES(counts.to(DType::f64), tensor<double>({0, 2000, 2000, 2000, 2000, 2000, 0}), 0.1);
  EXPECT_REFUSED(randint(2, 2, {1}), "is empty");
  EXPECT_REFUSED(randint(0, 300, {1}, {DType::u8}), "does not fit in u8");
  EXPECT_REFUSED(randperm(5000, {DType::f16}), "4999 does not fit in f16");
  EXPECT_REFUSED(randperm(3, {DType::boolean}), "2 does not fit in bool");
  EXPECT_REFUSED(rand({1}, {DType::i32}), "must be floating-point");
}

TEST(Random, PermutationsAreEquallyLikely) {
  manual_seed(3);
  std::map<std::vector<int>, int> counts;
  for (int i = 0; i < 3000; ++i) ++counts[randperm(3).to_vector<int>()];
  EXPECT_EQ(counts.size(), 6);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 500, 90);
}

TEST(Random, PhiloxGivesItsKnownAnswer) {
  // Philox4x32-10 of a zero key and counter, from its authors' test vectors.
  EXPECT_EQ(detail::philox(0, 0), (std::array<uint64_t, 2>{0xe169c58d'6627e8d5, 0x9b00dbd8'bc57ac4c}));
}

TEST(Random, AHookMayDrawDuringADraw) {
  int draws = 0;
  const TraceHook hook([&](const TraceEvent&) { draws += static_cast<int>(rand({1}).numel()); }, {});
  rand({2});
  EXPECT_EQ(draws, 1);
}

TEST(Random, AReplaySeesWhereTheStreamStands) {
  const auto state = capture([] { return get_rng_state().to(DType::f64) + 0; });
  for (int call = 0; call < 4; ++call) {
    rand({8});
    EXPECT_MATCHES(state(), get_rng_state().to(DType::f64));
  }
}

TEST(Sampling, MultinomialFollowsTheWeights) {
  manual_seed(1);
  const Tensor weights = tensor({0.F, 2.F, 0.F, 5.F, 3.F, 0.F});
  const auto shares = [](const Tensor& draws) { return scatter_add(zeros({6}), 0, draws, 1) / draws.numel(); };
  EXPECT_MATCHES(shares(multinomial(weights, 20'000, {.replacement = true})), weights / 10, 0.01);
  const Tensor orders = multinomial(weights.expand({20'000, 6}), 3);
  EXPECT_MATCHES(shares(orders.select(1, 0)), weights / 10, 0.01);
  EXPECT_MATCHES(shares(orders.flatten()), sign(weights) / 3, 1e-7);
  EXPECT_MATCHES(mean(bernoulli((weights / 5).expand({20'000, 6})), 0), weights / 5, 0.01);
  EXPECT_REFUSED(multinomial(weights, 4), "at least 4 positive weights");
  EXPECT_REFUSED(multinomial(weights - 1, 1), "not negative");
}

}  // namespace
}  // namespace ebb::test
