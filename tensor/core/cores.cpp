// The files are those of the kernel's cgroup-v2 and sched-bwc documents, where systemd and containers mount them.

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <ebb/tensor/core/cores.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <fstream>
#include <limits>
#include <string>

namespace ebb::detail {
namespace {

namespace fs = std::filesystem;

constexpr int kUnlimited = std::numeric_limits<int>::max();

std::ifstream open_plain(const fs::path& file) {
  std::ifstream stream(file);
  stream.imbue(std::locale::classic());
  return stream;
}

/// Version 2 has "quota period" in one file, with "max" for no limit. Version 1 has two files, and -1.
int quota_of_group(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(open_plain(group / "cpu.max") >> quota >> period)) {
    open_plain(group / "cpu.cfs_quota_us") >> quota;
    open_plain(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<int>(std::min<int64_t>(ceil_div(quota, period), kUnlimited))
                                 : kUnlimited;
}

int allowed_cores() {
  cpu_set_t cores;
  const bool is_known = sched_getaffinity(getpid(), sizeof(cores), &cores) == 0;
  return std::max(is_known ? CPU_COUNT(&cores) : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)), 1);
}

}  // namespace

std::optional<int> cpu_quota(const fs::path& root) {
  int least = kUnlimited;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  for (std::string path; getline(groups, id, ':') && getline(groups, controllers, ':') && getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // Every group above limits it too. In a container, the top one is the container's own.
    fs::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    least = std::min(least, quota_of_group(group));
    for (const fs::path& name : fs::path(path).relative_path()) least = std::min(least, quota_of_group(group /= name));
  }
  return least < kUnlimited ? std::optional(least) : std::nullopt;
}

int available_cores() {
  static const int cores = std::min(allowed_cores(), cpu_quota("/").value_or(kUnlimited));
  return cores;
}

}  // namespace ebb::detail
