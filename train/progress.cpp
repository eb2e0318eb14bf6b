#include <unistd.h>

#include <chrono>
#include <cmath>
#include <ebb/train/detail/main_process.hpp>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <utility>

namespace ebb::train {
namespace {

bool can_redraw() {
  const char* terminal = std::getenv("TERM");  // NOLINT(concurrency-mt-unsafe): Ebb sets none
  return isatty(STDOUT_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

/// Collects text, and then prints it at once. The format of std::cout stays its user's.
struct Line : std::ostringstream {
  Line() {
    imbue(std::locale::classic());
    setf(std::ios::fixed);
  }
  void print() const { std::cout << str() << std::flush; }
};

class Progress {
 public:
  void on_start(const Status& status) {
    on_terminal_ = can_redraw();
    restart(status);
    if (status.step == 0) return;
    Line line;
    line << "resumed after " << status.history.size() << " epochs and " << steps_done(status) << " steps\n";
    line.print();
  }

  void on_step(const Status& status) {
    constexpr int64_t kBarWidth = 16;
    constexpr std::chrono::milliseconds kRedrawEvery{100};
    samples_ += status.samples;
    const int64_t done = steps_done(status);
    const int64_t total = status.steps_per_epoch;
    const Clock::time_point now = Clock::now();
    if (on_terminal_ ? done < total && now - last_drawn_ < kRedrawEvery : 4 * done / total == 4 * (done - 1) / total)
      return;
    last_drawn_ = now;

    Line line;
    // Wrapping is off while the line is drawn, so that a narrow terminal cuts it short and does not scroll.
    line << (on_terminal_ ? "\r\x1b[K\x1b[?7l" : "") << "epoch " << status.history.size() + 1 << '/' << status.epochs;
    if (on_terminal_) {
      std::string bar(static_cast<size_t>(kBarWidth * done / total), '#');
      bar.resize(kBarWidth, '.');
      line << " [" << bar << ']';
    }
    const double seconds = std::chrono::duration<double>(now - start_).count();
    line << std::setw(5) << 100 * done / total << "%  loss " << std::setprecision(4) << status.epoch_loss << "  "
         << std::lround(static_cast<double>(samples_) / seconds) << " samples/s  " << std::setprecision(1);
    if (done == total) {
      line << "took " << seconds << " s";
    } else {
      line << seconds * static_cast<double>(total - done) / static_cast<double>(status.step - first_step_) << " s left";
    }
    is_line_open_ = on_terminal_ && done < total;
    line << (on_terminal_ ? "\x1b[?7h" : "") << (is_line_open_ ? "" : "\n");
    line.print();
  }

  void on_epoch(const Status& status) {
    Line line;
    const Metrics& metrics = status.history.back();
    if (metrics.contains("val_loss")) line << "  validation loss " << std::setprecision(4) << metrics.at("val_loss");
    for (const auto& [name, value] : metrics) {
      if (name == "loss" || name == "lr" || name == "val_loss") continue;
      const bool is_share = name.ends_with("accuracy");
      line << "  " << name.substr(name.starts_with("val_") ? 4 : 0) << ' ' << std::setprecision(is_share ? 2 : 4)
           << (is_share ? 100 * value : value) << (is_share ? "%" : "");
    }
    if (!line.view().empty()) line << '\n';
    line.print();
    restart(status);
  }

  void on_end(const Status& /*status*/) {
    if (std::exchange(is_line_open_, false)) std::cout << '\n';
  }

 private:
  using Clock = std::chrono::steady_clock;

  static int64_t steps_done(const Status& status) {
    return status.step - std::ssize(status.history) * status.steps_per_epoch;
  }

  void restart(const Status& status) {
    start_ = Clock::now();
    first_step_ = status.step;
    samples_ = 0;
  }

  bool on_terminal_ = false;
  bool is_line_open_ = false;
  Clock::time_point start_;
  Clock::time_point last_drawn_;
  int64_t first_step_ = 0;
  int64_t samples_ = 0;
};

}  // namespace

Callback progress_bar() {
  const auto progress = std::make_shared<Progress>();
  return {.on_start = detail::in_main_process(progress, &Progress::on_start),
          .on_step = detail::in_main_process(progress, &Progress::on_step),
          .on_epoch = detail::in_main_process(progress, &Progress::on_epoch),
          .on_end = detail::in_main_process(progress, &Progress::on_end)};
}

}  // namespace ebb::train
