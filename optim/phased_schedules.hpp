#pragma once

// Schedules that start again, or hand over to another.

#include <ebb/optim/schedules.hpp>

namespace ebb::optim {

/// For CosineAnnealingWarmRestarts.
struct CosineAnnealingWarmRestartsOptions {
  /// Each run is this many times as long as the one before.
  int64_t t_mult = 1;
  double eta_min = 0;
};

/// Half a cosine down to eta_min in `t_0` epochs, and then again from the first rates.
class CosineAnnealingWarmRestarts : public LRScheduler {
 public:
  CosineAnnealingWarmRestarts(Optimizer& optimizer, int64_t t_0,
                              const CosineAnnealingWarmRestartsOptions& options = {});

 private:
  void update(size_t group, int64_t epoch) final;

  int64_t t_0_;
  CosineAnnealingWarmRestartsOptions options_;
};

/// For CyclicLR.
struct CyclicLROptions {
  /// The height of a cycle stays, halves in each cycle, or is multiplied by gamma in each step.
  enum class Mode : uint8_t { triangular, triangular2, exp_range };

  int64_t step_size_up = 2000;
  /// Defaults to step_size_up.
  std::optional<int64_t> step_size_down{};
  Mode mode = Mode::triangular;
  double gamma = 1;
  /// Moves the momentum against the rate, in place of the optimizer's own.
  bool cycle_momentum = true;
  double base_momentum = 0.8;
  double max_momentum = 0.9;
};

/// Up and down between two rates in straight lines. Step it after every batch.
class CyclicLR : public LRScheduler {
 public:
  CyclicLR(Optimizer& optimizer, double min_lr, double max_lr, const CyclicLROptions& options = {});

 private:
  void update(size_t group, int64_t epoch) final;

  double min_lr_, max_lr_;
  CyclicLROptions options_;
};

/// One schedule after the other, each from the first rates and from its own epoch 0:
///
///     SequentialLR schedule(optimizer, {LinearLR(optimizer, {.total_iters = 10}), CosineAnnealingLR(optimizer, 90)},
///     {10});
class SequentialLR : public LRScheduler {
 public:
  /// A copy of any schedule.
  struct Phase {
    template <std::derived_from<LRScheduler> Schedule>
    Phase(Schedule own) : schedule(std::make_shared<Schedule>(std::move(own))) {}

    std::shared_ptr<LRScheduler> schedule;
  };

  /// The milestones are the epochs at which the second and each later schedule takes over.
  SequentialLR(Optimizer& optimizer, std::vector<Phase> schedulers, std::vector<int64_t> milestones);

 private:
  void update(size_t group, int64_t epoch) final;

  std::vector<Phase> phases_;
  std::vector<int64_t> milestones_;
};

}  // namespace ebb::optim
