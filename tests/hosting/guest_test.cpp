// Ebb within the limits that a process may have, and across fork().

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <ebb/ebb.hpp>
#include <ebb/tensor/core/cores.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <fstream>
#include <thread>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kIsSanitized = true;
#elif defined(__has_feature)
constexpr bool kIsSanitized =
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer);  // NOLINT(misc-redundant-expression)
#else
constexpr bool kIsSanitized = false;
#endif

bool multiplies() { return equal(matmul(ones({512, 512}), ones({512, 512})), full({512, 512}, 512.0)); }
int64_t thread_count() { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); }

/// False too if the child hangs or dies.
bool holds_in_a_child(const std::function<bool()>& condition) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(condition() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(Fork, TheChildComputesOnWorkersOfItsOwn) {
  if (kIsSanitized) GTEST_SKIP() << "the sanitizers do not support threads after fork()";
  const Threads threads(2);
  EXPECT_TRUE(multiplies());
  EXPECT_TRUE(holds_in_a_child([] { return multiplies() && thread_count() == 2; }));
  EXPECT_TRUE(multiplies());
}

TEST(Fork, MayInterruptOtherThreadsAtAnyPoint) {
  if (kIsSanitized) GTEST_SKIP() << "the sanitizers do not support threads after fork()";
  const Threads threads(2);
  const auto work = [] { return sum(nn::Linear(128, 128)(rand({128, 128}))).dim() == 0; };
  work();
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) work();
  });
  for (int i = 0; i < 30; ++i) ASSERT_TRUE(holds_in_a_child(work));
}

TEST(Fork, TheChildFinishesALoadersPass) {
  if (kIsSanitized) GTEST_SKIP() << "the sanitizers do not support threads after fork()";
  const datasets::Dataset data = datasets::Dataset(datasets::TensorDataset{arange(20), arange(20)}).map(abs);
  const datasets::Loader loader(data, {.batch_size = 1, .num_workers = 2});
  auto batch = loader.begin();
  const auto rest_is_there = [&] {
    int64_t total = 0;
    for (; batch != datasets::Loader::end(); ++batch) total += (*batch).inputs.item<int64_t>();
    return total == 190;
  };
  EXPECT_TRUE(holds_in_a_child(rest_is_there));
  EXPECT_TRUE(rest_is_there());
}

TEST(Limits, WithoutRoomForThreadsFewerDoTheWork) {
  if (kIsSanitized) GTEST_SKIP() << "the sanitizers need unlimited address space";
  EXPECT_TRUE(holds_in_a_child([] {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t bytes = pages * static_cast<rlim_t>(getpagesize()) + (rlim_t{100} << 20U);
    const rlimit limit{bytes, bytes};
    set_num_threads(64);
    return setrlimit(RLIMIT_AS, &limit) == 0 && multiplies() && multiplies() && thread_count() > 1 &&
           thread_count() < 64;
  }));
}

TEST(Limits, AContainersQuotaIsRead) {
  const auto quota = [](const std::map<std::string, std::string>& files, const std::string& groups) {
    const TemporaryFolder root;
    root.write("proc/self/cgroup", groups);
    for (const auto& [name, text] : files) root.write("sys/fs/cgroup/" + name, text);
    return detail::cpu_quota(root.path());
  };
  EXPECT_EQ(quota({{"cpu.max", "200000 100000\n"}}, "0::/\n"), 2);
  EXPECT_EQ(quota({{"cpu.max", "max 100000\n"}}, "0::/\n"), std::nullopt);
  EXPECT_EQ(quota({{"cpu.max", "5000 100000\n"}}, "0::/\n"), 1);
  EXPECT_EQ(quota({{"a/cpu.max", "250000 100000\n"}, {"a/b/cpu.max", "800000 100000\n"}}, "0::/a/b\n"), 3);
  const std::string version_1 = "5:cpuset:/other\n3:cpu,cpuacct:/docker/f00\n0::/\n";
  EXPECT_EQ(quota({{"cpu/cpu.cfs_quota_us", "400000\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}, version_1), 4);
  EXPECT_EQ(quota({{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}, version_1), std::nullopt);
  EXPECT_EQ(detail::cpu_quota("/nowhere"), std::nullopt);
}

TEST(Workers, AreNotWaitedForWhileTheyAreBusyElsewhere) {
  const int everyone = std::max(detail::available_cores(), static_cast<int>(thread_count())) + 1;
  std::atomic<int> arrived = 0;
  std::atomic<bool> may_leave = false;
  const std::jthread other([&] {
    detail::parallel_for(everyone, everyone, [&](detail::Range, int) {
      ++arrived;
      may_leave.wait(false);
    });
  });
  while (arrived < everyone) std::this_thread::yield();
  const Threads threads(2);
  EXPECT_TRUE(multiplies());
  may_leave = true;
  may_leave.notify_all();
}

TEST(Workers, RoundAsTheirCallerDoes) {
  const Tensor x = rand({1 << 20});
  const auto thirds = [&](int count) {
    const Threads threads(count);
    return x / 3;
  };
  const Tensor nearest = thirds(4);
  std::fesetround(FE_UPWARD);
  const Tensors upward{thirds(1), thirds(4)};
  std::fesetround(FE_TONEAREST);
  EXPECT_FALSE(equal(upward[0], nearest));
  EXPECT_TRUE(equal(upward[0], upward[1]));
  EXPECT_TRUE(equal(thirds(4), nearest));
}

TEST(Workers, ServeTheThreadsOfAnOpenMpRegion) {
  const Threads threads(3);
  // Static, since ThreadSanitizer cannot see how OpenMP hands local variables over.
  static std::atomic<int> failures = 0;
  static std::atomic<int> calls = 0;
#pragma omp parallel num_threads(3)
  {
    if (!multiplies()) ++failures;
    ++calls;
  }
  EXPECT_EQ(calls, 3);
  EXPECT_EQ(failures, 0);
}

}  // namespace
}  // namespace ebb::test
