#include <algorithm>
#include <cmath>
#include <ebb/optim/phased_schedules.hpp>
#include <ebb/tensor/core/check.hpp>
#include <numbers>

namespace ebb::optim {

using namespace detail;

CosineAnnealingWarmRestarts::CosineAnnealingWarmRestarts(Optimizer& optimizer, int64_t t_0,
                                                         const CosineAnnealingWarmRestartsOptions& options)
    : LRScheduler(optimizer, "CosineAnnealingWarmRestarts"), t_0_(t_0), options_(options) {
  check(t_0 > 0 && options.t_mult > 0 && options.eta_min >= 0, "CosineAnnealingWarmRestarts",
        "t_0 and t_mult must be positive, and eta_min not negative");
  begin();
}

void CosineAnnealingWarmRestarts::update(size_t group, int64_t epoch) {
  auto length = static_cast<double>(t_0_);
  auto elapsed = static_cast<double>(options_.t_mult == 1 ? epoch % t_0_ : epoch);
  while (elapsed >= length) {
    elapsed -= length;
    length *= static_cast<double>(options_.t_mult);
  }
  set_planned_lr(group,
                 std::lerp(options_.eta_min, base_lr(group), (1 + std::cos(std::numbers::pi * elapsed / length)) / 2));
}

CyclicLR::CyclicLR(Optimizer& optimizer, double min_lr, double max_lr, const CyclicLROptions& options)
    : LRScheduler(optimizer, "CyclicLR"), min_lr_(min_lr), max_lr_(max_lr), options_(options) {
  check(options.step_size_up > 0 && options.step_size_down.value_or(0) >= 0, "CyclicLR",
        "step_size_up must be positive, and step_size_down not negative");
  check(!options.cycle_momentum || optimizer.momentum(), "CyclicLR",
        "the optimizer has no momentum; pass {.cycle_momentum = false}");
  begin();
}

void CyclicLR::update(size_t group, int64_t epoch) {
  const int64_t up = options_.step_size_up;
  const int64_t down = options_.step_size_down.value_or(up);
  const auto [cycle, step] = std::lldiv(epoch, up + down);
  double height = step <= up ? static_cast<double>(step) / static_cast<double>(up)
                             : static_cast<double>(up + down - step) / static_cast<double>(down);
  if (options_.mode == CyclicLROptions::Mode::triangular2) height *= std::pow(0.5, cycle);
  if (options_.mode == CyclicLROptions::Mode::exp_range) height *= std::pow(options_.gamma, epoch);
  set_planned_lr(group, std::lerp(min_lr_, max_lr_, height));
  if (options_.cycle_momentum)
    optimizer().set_momentum(group, std::lerp(options_.max_momentum, options_.base_momentum, height));
}

SequentialLR::SequentialLR(Optimizer& optimizer, std::vector<Phase> schedulers, std::vector<int64_t> milestones)
    : LRScheduler(optimizer, "SequentialLR"), phases_(std::move(schedulers)), milestones_(std::move(milestones)) {
  constexpr std::string_view kName = "SequentialLR";
  check(phases_.size() == milestones_.size() + 1, kName, "needs one more schedule than milestones, got ",
        phases_.size(), " and ", milestones_.size());
  milestones_.insert(milestones_.begin(), 0);
  check(std::ranges::is_sorted(milestones_), kName, "the milestones must go up from 0");
  for (const auto& [schedule] : phases_) {
    check(schedule->optimizer_ == &optimizer && schedule->base_lrs_.size() == base_lrs_.size(), kName,
          "each schedule must be for this optimizer, with all its groups");
  }
  begin();
}

void SequentialLR::update(size_t group, int64_t epoch) {
  const auto start = std::ranges::upper_bound(milestones_, epoch) - 1;
  LRScheduler& schedule = *phases_[static_cast<size_t>(start - milestones_.begin())].schedule;
  schedule.base_lrs_ = base_lrs_;  // which may have been loaded
  if (epoch == *start) set_planned_lr(group, base_lr(group));
  schedule.update(group, epoch - *start);
}

}  // namespace ebb::optim
