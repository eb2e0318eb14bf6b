#include <algorithm>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/atomic_file.hpp>
#include <ebb/tensor/profiler.hpp>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

namespace ebb {

using namespace detail;

namespace {

void wait_for(const TraceEvent& event) { backend(event.outputs[0].device()).synchronize(); }

}  // namespace

Profiler::Profiler() {
  hook_.emplace(
      [this](const TraceEvent& event) {
        if (event.kind != TraceEvent::Kind::primitive) return;
        wait_for(event);
        started_ = Clock::now();
      },
      [this](const TraceEvent& event) {
        if (event.kind == TraceEvent::Kind::primitive) record(event);
      });
}

void Profiler::record(const TraceEvent& event) {
  wait_for(event);
  const Clock::duration length = Clock::now() - started_;
  const std::string name = event.gradient_of.empty() ? std::string(event.name)
                                                     : join({event.name, " (gradient of ", event.gradient_of, ")"});
  const auto index = static_cast<size_t>(std::ranges::find(rows_, name, &Row::name) - rows_.begin());
  if (index == rows_.size()) rows_.push_back({name, 0, 0});
  ++rows_[index].calls;
  rows_[index].seconds += std::chrono::duration<double>(length).count();
  if (events_.size() == kMaxEvents) return;
  std::string shapes;
  for (const Tensor& input : event.inputs) {
    if (input.defined()) append_item(shapes, {input.dtype(), input.shape()});
  }
  events_.push_back({index, started_ - origin_, length, std::move(shapes)});
}

std::vector<Profiler::Row> Profiler::rows() const {
  std::vector<Row> sorted = rows_;
  std::ranges::sort(sorted, std::greater(), &Row::seconds);
  return sorted;
}

std::string Profiler::table() const {
  double total = 0;
  for (const Row& row : rows_) total += row.seconds;
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << "  share    total ms     calls     us each  operation\n" << std::fixed;
  for (const auto& [name, calls, seconds] : rows()) {
    text << std::setprecision(1) << std::setw(6) << 100 * seconds / total << '%' << std::setprecision(3)
         << std::setw(12) << 1e3 * seconds << std::setw(10) << calls << std::setprecision(1) << std::setw(12)
         << 1e6 * seconds / static_cast<double>(calls) << "  " << name << '\n';
  }
  return text.str();
}

void Profiler::export_chrome_trace(const std::filesystem::path& path) const {
  const auto microseconds = [](Clock::duration time) {
    return std::chrono::duration<double, std::micro>(time).count();
  };
  AtomicFile file(file_context("export_chrome_trace", path), path);
  const auto write = [&](std::string_view text) { file.write(text.data(), static_cast<int64_t>(text.size())); };
  write("{\"traceEvents\": [");
  for (const Event& event : events_) {
    const nlohmann::json entry{{"name", rows_[event.row].name},
                               {"ph", "X"},
                               {"pid", 0},
                               {"tid", 0},
                               {"ts", microseconds(event.start)},
                               {"dur", microseconds(event.length)},
                               {"args", {{"inputs", event.shapes}}}};
    write(&event == events_.data() ? "\n" : ",\n");
    write(entry.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }
  write("]}\n");
  file.commit();
}

}  // namespace ebb
