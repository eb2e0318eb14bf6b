#include "progress.hpp"

#include <unistd.h>

#include <cmath>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace examples {
namespace {

bool can_redraw() {
  const char* terminal = std::getenv("TERM");  // NOLINT(concurrency-mt-unsafe): nothing here changes the environment
  return isatty(STDOUT_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

Progress::Progress(std::string label, int64_t total, int64_t done, double loss_sum)
    : label_(std::move(label)),
      total_(total),
      done_at_start_(done),
      done_(done),
      loss_sum_(loss_sum),
      on_terminal_(can_redraw()) {}

void Progress::advance(int64_t samples, double loss) {
  constexpr int64_t kBarWidth = 16;
  constexpr std::chrono::milliseconds kRedrawEvery{100};
  const int64_t quarters_before = 4 * done_ / total_;
  done_ += samples;
  loss_sum_ += loss * static_cast<double>(samples);
  const Clock::time_point now = Clock::now();

  if (!on_terminal_) {
    if (4 * done_ / total_ > quarters_before) std::cout << label_ << figures(now) << '\n' << std::flush;
  } else if (done_ == total_ || now - last_drawn_ >= kRedrawEvery) {
    last_drawn_ = now;
    std::string bar(static_cast<size_t>(kBarWidth * done_ / total_), '#');
    bar.resize(kBarWidth, '.');
    // Wrapping is off while the line is drawn, so that a narrow terminal cuts it short and does not scroll.
    std::cout << "\r\x1b[K\x1b[?7l" << label_ << " [" << bar << ']' << figures(now) << "\x1b[?7h"
              << (done_ == total_ ? "\n" : "") << std::flush;
  }
}

std::string Progress::figures(Clock::time_point now) const {
  const double seconds = std::chrono::duration<double>(now - start_).count();
  const double rate = static_cast<double>(done_ - done_at_start_) / seconds;
  std::ostringstream text;
  text << std::fixed << std::setw(5) << 100 * done_ / total_ << "%  loss " << std::setprecision(4)
       << loss_sum_ / static_cast<double>(done_) << "  " << std::lround(rate) << " samples/s  " << std::setprecision(1);
  if (done_ == total_) {
    text << "took " << seconds << " s";
  } else {
    text << static_cast<double>(total_ - done_) / rate << " s left";
  }
  return text.str();
}

}  // namespace examples
