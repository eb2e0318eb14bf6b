#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <ebb/ebb.hpp>
#include <fstream>

#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

/// The child stops, with its file open, as soon as that grows past 1000 bytes.
pid_t start_stuck_save(const std::function<void()>& save) {
  const pid_t child = fork();
  if (child == 0) {
    const rlimit limit{1000, 1000};
    setrlimit(RLIMIT_FSIZE, &limit);
    static_cast<void>(std::signal(SIGXFSZ, [](int) { static_cast<void>(std::raise(SIGSTOP)); }));
    save();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, WUNTRACED);
  EXPECT_TRUE(WIFSTOPPED(status));
  return child;
}

TEST(Leftovers, TheNextSaveClearsThoseOfKilledProcessesAlone) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer holds the signal back until the save has failed and cleaned up";
#endif
  const TemporaryFolder folder;
  const StateDict large{{"x", ones({100'000})}};
  folder.write(".ebb-notes.partial", "not Ebb's");
  const std::array children{start_stuck_save([&] { save_safetensors(folder.path() / "a", large); }),
                            start_stuck_save([&] { save_npz(folder.path() / "b", large); })};
  const int64_t while_alive = count_entries(folder.path());
  EXPECT_GE(while_alive, 3);
  save_npy(folder.path() / "c", ones({1}));
  EXPECT_EQ(count_entries(folder.path()), while_alive + 1);
  for (const pid_t child : children) {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  }
  save_npy(folder.path() / "c", ones({1}));
  EXPECT_EQ(count_entries(folder.path()), 2);
}

TEST(HugeHeader, IsAnErrorWhenMemoryRunsOut) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer cannot run under a limit on addresses";
#endif
  std::string header = "{";
  for (int i = 0; i < 400'000; ++i)
    header += "\"" + std::to_string(i) + R"(":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},)";
  header.back() = '}';
  const TemporaryFolder folder;
  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
  const auto path = folder.write("a", std::string(length.begin(), length.end()) + header);
  const pid_t child = fork();
  if (child == 0) {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t bytes = pages * static_cast<rlim_t>(getpagesize()) + 20'000'000;
    const rlimit limit{bytes, bytes};
    setrlimit(RLIMIT_AS, &limit);
    _exit(refuses([&] { static_cast<void>(load_safetensors(path)); }, "memory") ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace ebb::test
