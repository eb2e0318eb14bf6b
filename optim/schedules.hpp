#pragma once

// Learning-rate schedules, as in torch.optim.lr_scheduler.

#include <ebb/optim/optimizer.hpp>
#include <functional>

namespace ebb::optim {

/// The base of the schedules that follow a count of steps or epochs. The optimizer must outlive it, and have all its
/// groups by now.
class LRScheduler {
 public:
  virtual ~LRScheduler() = default;

  /// Sets the rates for the next step or epoch. Call it after the optimizer's step().
  void step();
  /// How often step() has been called.
  int64_t last_epoch() const { return epoch_; }

  /// Where the schedule stands, with the optimizer's current rates and momenta. Loading sets those too.
  [[nodiscard]] StateDict state_dict() const;
  void load_state_dict(const StateDict& state);
  [[nodiscard]] StateProblems check_state_dict(const StateDict& state) const;

 protected:
  /// `kind` tells this schedule's state from those of others.
  explicit LRScheduler(Optimizer& optimizer, const char* kind = "LRScheduler");

  /// For a schedule that sets the rates by a formula, whatever they were: sets those of epoch 0.
  void begin();
  /// Sets a rate from such a formula, less the cuts that ReduceLROnPlateau has made since begin().
  void set_planned_lr(size_t group, double lr);

  /// Sets a rate that a schedule which takes over does not go on from.
  void set_lr_on_curve(size_t group, double lr);
  /// What ReduceLROnPlateau has left of the rate.
  double plateau_factor(size_t group) const;
  /// Sets one group's rate for `epoch`. Only begin() and SequentialLR ask for epoch 0.
  virtual void update(size_t group, int64_t epoch) = 0;
  Optimizer& optimizer() const { return *optimizer_; }
  /// A group's rate before its first schedule began.
  double base_lr(size_t group) const { return base_lrs_[group]; }
  /// The current rate, or the first one again if this schedule takes over from another.
  double starting_lr(size_t group) const;

 private:
  friend class SequentialLR;

  std::vector<double> current_lrs() const;

  Optimizer* optimizer_;
  const char* kind_;
  std::vector<double> base_lrs_;
  std::vector<double> first_lrs_;  // that begin() has set
  int64_t epoch_ = 0;
};

/// For StepLR.
struct StepLROptions {
  double gamma = 0.1;
};

/// Multiplies the rates by gamma every `step_size` epochs.
class StepLR : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, int64_t step_size, const StepLROptions& options = {});

 private:
  void update(size_t group, int64_t epoch) override;

  int64_t step_size_;
  StepLROptions options_;
};

/// The first rates times `factor(epoch)`, from epoch 0 on.
class LambdaLR : public LRScheduler {
 public:
  LambdaLR(Optimizer& optimizer, std::function<double(int64_t)> factor);

 private:
  void update(size_t group, int64_t epoch) final;

  std::function<double(int64_t)> factor_;
};

/// For CosineAnnealingLR.
struct CosineAnnealingLROptions {
  double eta_min = 0;
};

/// Half a cosine down to eta_min in `t_max` epochs, and then up again. Each step goes on from the current rate.
class CosineAnnealingLR : public LRScheduler {
 public:
  CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, const CosineAnnealingLROptions& options = {});

 private:
  void update(size_t group, int64_t epoch) override;

  int64_t t_max_;
  CosineAnnealingLROptions options_;
};

/// The curve that OneCycleLR follows.
enum class AnnealStrategy : uint8_t { cos, linear };

/// For OneCycleLR.
struct OneCycleLROptions {
  /// The share of the steps in which the rate rises.
  double pct_start = 0.3;
  AnnealStrategy anneal_strategy = AnnealStrategy::cos;
  /// Moves the momentum against the rate, in place of the optimizer's own.
  bool cycle_momentum = true;
  double base_momentum = 0.85;
  double max_momentum = 0.95;
  /// The first rate is max_lr over this, and the last is the first over final_div_factor.
  double div_factor = 25;
  double final_div_factor = 1e4;
};

/// Up to `max_lr` and far down again in `total_steps`, which may not be exceeded. Step it after every batch.
class OneCycleLR : public LRScheduler {
 public:
  OneCycleLR(Optimizer& optimizer, double max_lr, int64_t total_steps, const OneCycleLROptions& options = {});
  /// With a peak for each group.
  OneCycleLR(Optimizer& optimizer, std::vector<double> max_lrs, int64_t total_steps,
             const OneCycleLROptions& options = {});

 private:
  void update(size_t group, int64_t epoch) final;

  std::vector<double> max_lrs_;
  int64_t total_steps_;
  OneCycleLROptions options_;
};

/// For ReduceLROnPlateau.
struct ReduceLROnPlateauOptions {
  enum class Mode : uint8_t { min, max };
  enum class ThresholdMode : uint8_t { rel, abs };

  Mode mode = Mode::min;
  double factor = 0.1;
  /// How many epochs without progress are tolerated.
  int64_t patience = 10;
  double threshold = 1e-4;
  ThresholdMode threshold_mode = ThresholdMode::rel;
  int64_t cooldown = 0;
  double min_lr = 0;
  /// A smaller change of the rate is not made.
  double eps = 1e-8;
};

/// Lowers the rates when a metric stops improving. Other schedules keep its cuts. The optimizer must outlive it.
class ReduceLROnPlateau {
 public:
  explicit ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options = {});
  /// Call it once an epoch, with the validation's result.
  void step(double metric);

  [[nodiscard]] StateDict state_dict() const;
  void load_state_dict(const StateDict& state);
  [[nodiscard]] StateProblems check_state_dict(const StateDict& state) const;

 private:
  Optimizer* optimizer_;
  ReduceLROnPlateauOptions options_;
  double best_;
  int64_t bad_epochs_ = 0;
  int64_t cooldown_left_ = 0;
};

}  // namespace ebb::optim
