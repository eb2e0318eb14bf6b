#include <cmath>
#include <ebb/ebb.hpp>

#include "gpu/compare.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

void expect_gathers_as_on_cpu() {
  manual_seed(1);
  Dice dice(1);
  for (int trial = 0; trial < 32; ++trial) {
    const DType dtype = kGpuDtypes.at(trial % 8);
    const Shape table{dice.between(1, 6), dice.between(1, 6), dice.between(1, 20)};
    const int64_t dim = dice.between(0, 2);
    Shape picks{dice.between(1, table[0]), dice.between(1, table[1]), dice.between(1, table[2])};
    picks[dim] = dice.between(1, 40);
    const Tensor source = dice.any_layout(small_integers(table, dtype));
    const Tensor index = dice.any_layout(randint(0, table[dim], picks, {dice.coin() ? DType::i32 : DType::i64}));
    expect_as_on_cpu([&](const Tensors& x) { return gather(x[0], dim, x[1]); },
                     {is_floating_point(dtype) ? variable(source) : source, index});
  }
}

TEST(Kernels, GatherAndScatterWithRepeatedIndices) {
  expect_gathers_as_on_cpu();
  const Deterministic deterministic;
  expect_gathers_as_on_cpu();
}

TEST(Kernels, ADeterministicScatterAddsInTheCpusOrder) {
  const Deterministic deterministic;
  manual_seed(2);
  expect_as_on_cpu([](const Tensors& x) { return index_select(x[0], 0, x[1]) * x[2]; },
                   {variable(randn({3, 5})), randint(0, 3, {2000}), randn({2000, 5})});
}

TEST(Kernels, OffsetsReachPastFourBillion) {
  constexpr int64_t kRow = (int64_t{1} << 31) + 16;
  Tensor corners;
  try {
    corners = empty({3, kRow}, {DType::u8, gpu()}).slice(1, -4);
  } catch (const OutOfMemoryError&) {
    GTEST_SKIP() << "the GPU has less than 6 GiB free";
  }
  const Tensor values = arange(12).reshape({3, 4}).to(DType::u8);
  corners.fill_(1);
  corners += values.to(gpu());
  EXPECT_MATCHES(corners, values + 1);
  EXPECT_MATCHES(sum(corners, 0), sum(values + 1, 0));
  EXPECT_MATCHES(index_select(corners, 0, tensor({2, 0}).to(gpu())), index_select(values + 1, 0, tensor({2, 0})));
  corners = Tensor();
  empty_cache();
}

TEST(Faults, ABadIndexIsReportedOnceAtTheNextSynchronization) {
  const Tensor table = variable(ones({3, 2}, {.device = gpu()}));
  const Tensor rows = index_select(table, 0, tensor({0, 3, 2}).to(gpu()));
  EXPECT_REFUSED(synchronize(gpu()),
                 "index_select (queued earlier on the GPU): index 3 is out of range for dimension 0 of shape [3, 2]");
  EXPECT_MATCHES(rows, tensor({{1.F, 1.F}, {0.F, 0.F}, {1.F, 1.F}}));

  sum(rows).backward();
  EXPECT_REFUSED(table.grad().to(Device::cpu), "index 3 is out of range");
  EXPECT_MATCHES(table.grad(), tensor({{1.F, 1.F}, {0.F, 0.F}, {1.F, 1.F}}));

  EXPECT_REFUSED(gather(table, 1, tensor({{int64_t{-1} << 40}}).to(gpu())).item<float>(), "index -1099511627776");
  EXPECT_REFUSED(gather(table.slice(0, 0, 0), 0, tensor({{0}}).to(gpu())).item<float>(), "of shape [0, 2]");
}

TEST(Faults, ABadLabelIsReportedAndLeavesTheWeightsFinite) {
  const Tensor logits = variable(zeros({300, 4}, {.device = gpu()}));
  const Tensor labels = zeros({300}, {DType::i64});
  labels[299] = 4;
  const Tensor loss = nn::cross_entropy(logits, labels.to(gpu()));
  loss.backward();
  EXPECT_REFUSED(loss.item<float>(),
                 "cross_entropy (queued earlier on the GPU): label 4 at position 299 is out of range for 4 classes");
  EXPECT_MATCHES(logits.grad()[299], zeros({4}));
  const Tensor composed = grad(nn::cross_entropy(logits, labels.to(gpu())), {logits}, {.create_graph = true})[0];
  EXPECT_REFUSED(synchronize(gpu()), "label 4");
  EXPECT_MATCHES(composed, logits.grad(), 1e-7);
  EXPECT_NEAR(nn::cross_entropy(logits[0], labels[0].to(gpu())).item<double>(), std::log(4), 1e-6);
}

TEST(Kernels, ScattersOverwriteInOrderWhenDeterministic) {
  manual_seed(4);
  const Deterministic deterministic;
  for (const DType dtype : kGpuDtypes) {
    expect_as_on_cpu(
        [](const Tensors& x) { return cat({scatter(x[0], 1, x[1], x[2]), scatter_add(x[0], 1, x[1], x[2])}); },
        {small_integers({3, 50}, dtype), randint(0, 50, {3, 90}), small_integers({3, 90}, dtype)});
  }
}

TEST(Kernels, HistogramsAndSetsAreAsOnTheCpu) {
  const Tensor x = round(randn({300}) * 3);
  expect_as_on_cpu([](const Tensors& t) { return histogram(t[0], 9).hist; }, {x});
  expect_as_on_cpu([](const Tensors& t) { return unique_all(t[0]).counts; }, {x});
  expect_as_on_cpu([](const Tensors& t) { return setdiff1d(t[0], t[0] * 2); }, {x});
}

}  // namespace
}  // namespace ebb::test
