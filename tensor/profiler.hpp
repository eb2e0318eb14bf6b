#pragma once

#include <chrono>
#include <ebb/tensor/trace.hpp>
#include <filesystem>

namespace ebb {

/// Times each primitive on this thread, from its construction until stop() or its end. On a GPU it waits for each,
/// so the times include the launch, and the whole runs slower.
class Profiler {
 public:
  /// The totals of one operation.
  struct Row {
    /// Such as "matmul", or "matmul (gradient of matmul)".
    std::string name;
    int64_t calls;
    double seconds;
  };

  /// The trace keeps this many events. Later ones count only in the table.
  static constexpr size_t kMaxEvents = 1'000'000;

  [[nodiscard]] Profiler();
  void stop() { hook_.reset(); }

  /// By operation, the slowest first.
  std::vector<Row> rows() const;
  /// The same as text.
  std::string table() const;
  /// Writes JSON for chrome://tracing and Perfetto.
  void export_chrome_trace(const std::filesystem::path& path) const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Event {
    size_t row;
    Clock::duration start, length;
    std::string shapes;
  };

  void record(const TraceEvent& event);

  std::vector<Row> rows_;
  std::vector<Event> events_;
  Clock::time_point origin_ = Clock::now();
  Clock::time_point started_;
  std::optional<TraceHook> hook_;
};

}  // namespace ebb
