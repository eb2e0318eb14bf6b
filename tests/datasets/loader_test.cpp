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

TEST(Loader, RefusesUnevenDataAndEmptyBatches) {
  EXPECT_REFUSED(Loader({zeros({3, 2}), zeros({4})}), "inputs of shape [3, 2] and targets of shape [4]");
  EXPECT_REFUSED(Loader(squares(), {.batch_size = 0}), "batch_size must be positive");
}

}  // namespace
}  // namespace ebb::test
