// Ebb as the guest of a program with threads and settings of its own.

#include <malloc.h>
#include <omp.h>

#include <algorithm>
#include <cfenv>
#include <clocale>
#include <ebb/ebb.hpp>
#include <future>
#include <limits>
#include <set>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

constexpr int kGuests = 8;

nn::Sequential make_model() {
  return nn::Sequential(nn::Conv2d(3, 16, 3), nn::BatchNorm2d(16), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(),
                        nn::Dropout(0.1), nn::Linear(784, 4));
}

Tensor trained_weight(int seed) {
  const LocalSeed own(static_cast<uint64_t>(seed));
  nn::Sequential model = make_model();
  optim::Adam optimizer(model.parameters());
  const auto step = capture([&](const Tensor& x, const Tensor& y) {
    optimizer.zero_grad();
    nn::cross_entropy(model(x), y).backward();
    optimizer.step();
  });
  for (int i = 0; i < 4; ++i) step(randn({8, 3, 16, 16}), randint(0, 4, {8}));
  return model.parameters()[0].detach();
}

void expect_serial_results(const std::function<Tensor(int)>& job) {
  std::vector<std::future<Tensor>> results(kGuests);
  for (int i = 0; i < kGuests; ++i) results[static_cast<size_t>(i)] = std::async(std::launch::async, job, i);
  for (const auto& result : results) result.wait();
  for (int i = 0; i < kGuests; ++i) EXPECT_MATCHES(results[static_cast<size_t>(i)].get(), job(i));
}

TEST(HostThreads, ShareOneModel) {
  nn::Sequential model = make_model();
  model.eval();
  const Tensor inputs = randn({kGuests, 4, 3, 16, 16});
  const auto shared = capture(std::ref(model));
  expect_serial_results([&](int i) {
    const NoGrad no_grad;
    const auto own = capture(std::ref(model));
    Tensors outputs;
    for (int call = 0; call < 3; ++call)
      outputs.insert(outputs.end(), {model(inputs[i]), own(inputs[i]), shared(inputs[i])});
    return stack(outputs);
  });
}

TEST(HostThreads, TrainModelsOfTheirOwn) { expect_serial_results(trained_weight); }

TEST(HostThreads, GetNoCompanyIfTheyAskForNone) {
  const auto started_with = [](int count) {
    const Threads threads(count);
    const auto names = [] {
      const std::filesystem::directory_iterator tasks("/proc/self/task");
      return std::set<std::filesystem::path>(begin(tasks), end(tasks));
    };
    const auto before = names();
    trained_weight(0);
    matmul(ones({1024, 512}), ones({512, 512}));
    return std::ranges::count_if(names(), [&](const auto& name) { return !before.contains(name); });
  };
  EXPECT_EQ(started_with(1), 0);
  // More than so far, because idle workers stay.
  EXPECT_GT(started_with(std::min(kGuests * get_num_threads() + 2, 1024)), 0);
}

TEST(HostMemory, EmptyingTheCacheGivesAllOfItBack) {
  const auto held = [] { return static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  if (held() == 0) GTEST_SKIP() << "a sanitizer has replaced malloc";
  const Threads threads(2);
  matmul(ones({512, 512}), ones({512, 512}));  // starts the threads
  empty_cache();
  const int64_t before = held();
  trained_weight(0);
  matmul(ones({700, 700}), ones({700, 700}));
  EXPECT_GT(held() - before, 4 << 20);
  empty_cache();
  EXPECT_LT(held() - before, 64 << 10);  // malloc counts the small blocks that it keeps for each thread
}

TEST(HostSettings, StayAsTheyWere) {
  const auto settings = [] {
    const volatile float tiny = std::numeric_limits<float>::min();
    // NOLINTNEXTLINE(concurrency-mt-unsafe): this only asks
    const std::string locale = std::setlocale(LC_ALL, nullptr);
    return std::tuple(omp_get_max_threads(), omp_get_dynamic(), omp_get_max_active_levels(), std::fegetround(),
                      tiny / 4 > 0, locale, std::locale().name());
  };
  const auto expect_them_kept = [&] {
    const auto before = settings();
    const Threads threads(3);
    const TemporaryFolder folder;
    datasets::save_csv(folder.path() / "a.csv", trained_weight(0).flatten(1));
    EXPECT_EQ(datasets::load_csv(folder.path() / "a.csv").size(0), 16);
    EXPECT_EQ(settings(), before);
  };
  expect_them_kept();

  // Again with unusual ones, or a reset to the defaults would pass. All but the locale end with their thread.
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread is at work
  EXPECT_NE(std::setlocale(LC_ALL, "C.UTF-8"), nullptr);
  std::async(std::launch::async, [&] {
    omp_set_num_threads(5);
    omp_set_max_active_levels(3);
    std::fesetround(FE_UPWARD);
    expect_them_kept();
  }).get();
  EXPECT_NE(std::setlocale(LC_ALL, "C"), nullptr);
  // NOLINTEND(concurrency-mt-unsafe)
}

}  // namespace
}  // namespace ebb::test
