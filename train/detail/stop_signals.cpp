#include <array>
#include <atomic>
#include <csignal>
#include <ebb/train/detail/stop_signals.hpp>
#include <mutex>

namespace ebb::detail {
namespace {

constexpr std::array kSignals{SIGINT, SIGTERM};

std::atomic<bool> raised = false;
std::mutex mutex;
int users = 0;
std::array<struct sigaction, kSignals.size()> earlier{};

}  // namespace

StopSignals::StopSignals() {
  const std::scoped_lock lock(mutex);
  if (users++ > 0) return;
  raised = false;
  struct sigaction action{};
  action.sa_handler = [](int) { raised = true; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &earlier[i]);
}

StopSignals::~StopSignals() {
  const std::scoped_lock lock(mutex);
  if (--users > 0) return;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &earlier[i], nullptr);
}

bool StopSignals::were_raised() { return raised; }

}  // namespace ebb::detail
