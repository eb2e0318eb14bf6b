#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace examples {

/// Reports one epoch on standard output: as a bar on a terminal, and otherwise as a line for each quarter.
class Progress {
 public:
  /// A resumed epoch has some samples behind it already.
  Progress(std::string label, int64_t total, int64_t done, double loss_sum);

  /// Counts a batch with this mean loss.
  void advance(int64_t samples, double loss);

 private:
  using Clock = std::chrono::steady_clock;

  std::string figures(Clock::time_point now) const;

  std::string label_;
  int64_t total_;
  int64_t done_at_start_;
  int64_t done_;
  double loss_sum_;
  bool on_terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_drawn_;
};

}  // namespace examples
