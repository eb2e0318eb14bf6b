#include <algorithm>
#include <ebb/ebb.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

using datasets::Loader;

datasets::TensorDataset squares() {
  return {arange(10), arange(10), [](const Tensor& x) { return x * x; }};
}

std::vector<std::vector<int>> epoch(const Loader& loader) {
  std::vector<std::vector<int>> batches;
  for (const auto& [x, y] : loader) {
    EXPECT_MATCHES(x, y * y);
    batches.push_back(y.to_vector<int>());
  }
  EXPECT_EQ(std::ssize(batches), loader.size());
  return batches;
}

TEST(Loader, KeepsOrDropsAShortLastBatch) {
  using Batches = std::vector<std::vector<int>>;
  EXPECT_EQ(epoch(Loader(squares(), {.batch_size = 4})), (Batches{{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9}}));
  EXPECT_EQ(epoch(Loader(squares(), {.batch_size = 4, .drop_last = true})), (Batches{{0, 1, 2, 3}, {4, 5, 6, 7}}));
  EXPECT_EQ(epoch(Loader({arange(0), arange(0)})), Batches{});
}

TEST(Loader, ShufflesAnewEachEpochFromTheSeed) {
  const Loader loader(squares(), {.batch_size = INT64_MAX, .shuffle = true});
  manual_seed(1);
  const std::vector<int> first = epoch(loader)[0];
  EXPECT_NE(epoch(loader)[0], first);
  EXPECT_TRUE(std::ranges::is_permutation(first, arange(10).to_vector<int>()));
  manual_seed(1);
  EXPECT_EQ(epoch(loader)[0], first);
}

TEST(Loader, BatchesAreCopies) {
  const datasets::TensorDataset data{zeros({2}), zeros({2})};
  for (const auto& [x, y] : Loader(data)) x += 1;
  EXPECT_MATCHES(data.inputs, zeros({2}));
}

struct Noisy {
  static int64_t size() { return 23; }
  datasets::Sample get(int64_t index) const {
    if (index == fails_at) throw std::out_of_range("no such file");
    return {rand({2}), tensor(index)};
  }

  int64_t fails_at = -1;
};

TEST(Loader, NoBatchDependsOnTheWorkers) {
  const auto two_epochs = [](int workers) {
    manual_seed(3);
    const Loader loader(Noisy(), {.batch_size = 4, .shuffle = true, .num_workers = workers});
    Tensors seen;
    while (loader.epoch() < 2) {
      for (const auto& [x, y] : loader) seen.push_back(x + y.unsqueeze(1) + rand({}));
    }
    return cat(seen);
  };
  const Tensor alone = two_epochs(0);
  EXPECT_EQ(alone.size(0), 46);
  EXPECT_MATCHES(two_epochs(3), alone);
}

TEST(Loader, AWorkersExceptionArrivesWithItsBatch) {
  const Loader loader(Noisy{9}, {.batch_size = 4, .num_workers = 2});
  auto next = loader.begin();
  EXPECT_MATCHES((*++next).targets, arange(4, 8));
  EXPECT_THROW(*++next, std::out_of_range);
  EXPECT_MATCHES((*++next).targets, arange(12, 16));
}

TEST(Loader, SamplesOfSeveralShapesNeedACollateFunction) {
  const datasets::Dataset ragged =
      datasets::Dataset(squares()).map([](const Tensor& x) { return ones({x.item<int64_t>()}); });
  EXPECT_REFUSED(*Loader(ragged, {.batch_size = 3}).begin(), "sample 1 has f32[1] where sample 0 has f32[0]");
  const auto last = [](const std::vector<datasets::Sample>& samples) { return samples.back(); };
  EXPECT_MATCHES((*Loader(ragged, {.batch_size = 3, .collate_fn = last}).begin()).inputs, ones({4}));
}

TEST(Loader, ASplitDependsOnItsSeedAlone) {
  const Tensor stream = get_rng_state();
  const auto parts = datasets::random_split(squares(), {0.75, 0.25}, 5);
  EXPECT_MATCHES(get_rng_state(), stream);
  const auto samples = [](const datasets::Dataset& part) { return epoch(Loader(part, {.batch_size = 99}))[0]; };
  std::vector<int> all = samples(parts[0]);
  EXPECT_EQ(all.size(), 8);
  EXPECT_EQ(samples(parts[0].subset(tensor({7}))), std::vector{all[7]});
  EXPECT_EQ(parts[0].get(7).targets.item<int>(), all[7]);
  EXPECT_EQ(samples(datasets::random_split(squares(), {0.75, 0.25}, 5)[0]), all);
  EXPECT_NE(samples(datasets::random_split(squares(), {0.75, 0.25}, 6)[0]), all);
  std::ranges::copy(samples(parts[1]), std::back_inserter(all));
  EXPECT_TRUE(std::ranges::is_permutation(all, arange(10).to_vector<int>()));
  EXPECT_REFUSED(datasets::random_split(squares(), {0.5, 0.4}, 0), "add up to 1");
}

TEST(Loader, RefusesUnevenDataAndEmptyBatches) {
  EXPECT_REFUSED(Loader({zeros({3, 2}), zeros({4})}), "inputs of shape [3, 2] and targets of shape [4]");
  EXPECT_REFUSED(Loader(squares(), {.batch_size = 0}), "batch_size must be positive");
}

TEST(LoaderShards, GiveEachSampleOnceAndNoEmptyBatch) {
  for (int64_t samples = 3; samples < 20; ++samples) {
    Tensors seen;
    for (const int rank : {0, 1, 2}) {
      manual_seed(static_cast<uint64_t>(rank));
      const datasets::Loader loader({arange(samples), arange(samples)},
                                    {.batch_size = 2, .shuffle = true, .shard = {rank, 3}});
      for (const auto& [x, y] : loader) EXPECT_GT(seen.emplace_back(x).size(0), 0);
    }
    EXPECT_MATCHES(sort(cat(seen)).values, arange(samples));
  }
  EXPECT_REFUSED(datasets::Loader({arange(2), arange(2)}, {.shard = {0, 3}}), "2 samples are too few for 3 shards");
}

TEST(Loader, BatchesHaveAnyNumberOfTensors) {
  const datasets::Dataset data =
      datasets::TensorDataset{.inputs = arange(5), .targets = arange(5) * 2, .extras = {arange(5) * 3, ones({5, 2})}};
  for (const datasets::Dataset& own : {data, data.map([](const Tensor& x) { return x; })}) {
    for (const datasets::Batch& batch : datasets::Loader(own, {.batch_size = 2, .shuffle = true, .num_workers = 1})) {
      const auto [x, y, triple, mask] = batch.unpack<4>();
      EXPECT_MATCHES(triple, x + y);
      EXPECT_EQ(mask.shape(), (Shape{x.size(0), 2}));
      EXPECT_REFUSED(batch.unpack<3>(), "has 4 tensors");
    }
  }
  for (auto [x, y] : datasets::Loader(data)) EXPECT_MATCHES(y, x * 2);
  EXPECT_REFUSED(datasets::Dataset({.inputs = ones({2}), .targets = ones({2}), .extras = {ones({3})}}),
                 "needs 2 samples");
}

}  // namespace
}  // namespace ebb::test
