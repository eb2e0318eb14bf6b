#pragma once

#include <ebb/tensor/capture.hpp>
#include <ebb/tensor/capture/plan_cache.hpp>
#include <mutex>
#include <unordered_set>

namespace ebb::detail::planning {

/// Keeps compiling from costing more than a small share of the work, however many shapes come. It goes by estimates,
/// not by a clock, so that a program takes the same course on every run.
class CompileBudget {
 public:
  bool allows_compiling() const { return free_plans_ > 0 || nanoseconds_ >= 0; }
  void earn(size_t primitives, int64_t touched_bytes, bool is_on_gpu);
  void spend(size_t primitives);

 private:
  int free_plans_ = 8;
  int64_t nanoseconds_ = 0;
};

/// Tells when an arena costs memory: it stays taken while a plan with large results runs, or an eager call.
class ArenaWatch {
 public:
  void note(Footprint plan);
  bool is_wasteful() const {
    return largest_.arena + largest_.results - most_at_once_ > kTolerated + most_at_once_ / 8;
  }
  bool is_large() const { return largest_.arena > kTolerated; }

 private:
  static constexpr int64_t kTolerated = int64_t{8} << 20;

  Footprint largest_;
  int64_t most_at_once_ = 0;
};

/// The default kind of captured step. It runs the function with the kernels held back, and then runs those as a plan.
class HoldingStep final : public Observer {
 public:
  /// `step` fills `results`. The arguments are cleared before it runs. One thread at a time may call.
  void call(Bundle& arguments, Bundle& results, const std::function<void()>& step, CaptureStats& stats);
  /// The plans of the last call that had any.
  std::string describe();
  void forget();

  bool is_frozen() const override { return false; }
  bool defers_allocation() const override { return holds_back_; }
  bool on_dispatch(const Call& call, Device device) override;
  void release_for(Storage& storage, Access access) override;
  void release_all() override;

 private:
  /// How a call's held work has run, from the best to the worst.
  enum class Course : uint8_t { none, replayed, compiled, one_by_one };

  void run_rest(const Tensors& results);
  bool hold(const Call& call, Device device);
  void start_anew(Program::Memory memory);
  std::shared_ptr<Plan> plan_for_work();
  void run_work();

  bool holds_back_ = false;
  std::vector<int64_t> signature_;
  /// Hashes of the arguments' shapes, for which the last call found its plans. Others are held back only if the budget
  /// allows compiling, since they would just be slower.
  std::unordered_set<uint64_t> planned_signatures_;

  std::mutex mutex_;  // for the rest, since a thread that needs a held result runs the work itself
  HeldWork work_{*this};
  PlanCache plans_;
  Arenas arenas_;
  Program::Memory memory_ = Program::Memory::arena;
  ArenaWatch watch_;
  CompileBudget budget_;
  Course course_ = Course::none;
  std::vector<std::shared_ptr<Plan>> last_plans_;
};

}  // namespace ebb::detail::planning
