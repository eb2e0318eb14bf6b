#pragma once

#include <algorithm>
#include <chrono>
#include <fstream>
#include <string>
#include <vector>

namespace benchmarks {

/// The microseconds of each call of `action`, sorted: for `seconds`, and three calls at least.
template <class Action>
std::vector<double> time_calls(double seconds, const Action& action) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  for (auto start = Clock::now(); start < deadline || times.size() < 3; start = Clock::now()) {
    action();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times;
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// The most memory that this program has held. getrusage() would count that of its parent too.
inline double peak_megabytes() {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024 / 1e6;
}

/// From now on, the peak counts from what the program holds at present.
inline void reset_peak() { std::ofstream("/proc/self/clear_refs") << 5; }

}  // namespace benchmarks
