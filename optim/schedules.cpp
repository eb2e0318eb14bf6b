#include <algorithm>
#include <cmath>
#include <ebb/optim/schedules.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/ops/state_check.hpp>
#include <limits>
#include <numbers>

namespace ebb::optim {

using namespace detail;

namespace {

double half_cosine(double from, double to, double progress) {
  return to + (from - to) * (1 + std::cos(std::numbers::pi * progress)) / 2;
}

}  // namespace

LRScheduler::LRScheduler(Optimizer& optimizer, const char* kind) : optimizer_(&optimizer), kind_(kind) {
  for (Optimizer::Group& group : optimizer.groups_) {
    group.initial_lr = group.initial_lr.value_or(group.lr);
    base_lrs_.push_back(*group.initial_lr);
  }
}

void LRScheduler::step() {
  detail::refuse_while_frozen("a schedule's step");
  check(optimizer_->group_count() == base_lrs_.size(), "LRScheduler",
        "the optimizer has gained a group since the schedule began");
  for (size_t group = 0; group < base_lrs_.size(); ++group) update(group, epoch_ + 1);
  ++epoch_;
}

double LRScheduler::starting_lr(size_t group) const {
  const Optimizer::Group& own = optimizer_->groups_[group];
  return own.scheduled_lr == own.lr ? base_lr(group) * own.plateau_factor : own.lr;
}

void LRScheduler::begin() {
  for (size_t group = 0; group < base_lrs_.size(); ++group) {
    optimizer_->groups_[group].plateau_factor = 1;
    update(group, 0);
  }
  first_lrs_ = current_lrs();
}

void LRScheduler::set_planned_lr(size_t group, double lr) { set_lr_on_curve(group, lr * plateau_factor(group)); }

void LRScheduler::set_lr_on_curve(size_t group, double lr) {
  optimizer_->set_lr(group, lr);
  optimizer_->groups_[group].scheduled_lr = lr;
}

double LRScheduler::plateau_factor(size_t group) const { return optimizer_->groups_[group].plateau_factor; }

std::vector<double> LRScheduler::current_lrs() const {
  std::vector<double> lrs(base_lrs_.size());
  for (size_t group = 0; group < lrs.size(); ++group) lrs[group] = optimizer_->lr(group);
  return lrs;
}

StateDict LRScheduler::state_dict() const {
  std::vector<double> momenta;
  std::vector<double> factors;
  std::vector<double> scheduled;
  for (size_t group = 0; group < base_lrs_.size(); ++group) {
    momenta.push_back(optimizer_->momentum(group).value_or(0));
    factors.push_back(plateau_factor(group));
    scheduled.push_back(optimizer_->groups_[group].scheduled_lr.value_or(NAN));
  }
  return {kind_entry(kind_),
          {"last_epoch", tensor(epoch_)},
          {"base_lrs", tensor(base_lrs_)},
          {"last_lrs", tensor(current_lrs())},
          {"last_momenta", tensor(momenta)},
          {"plateau_factors", tensor(factors)},
          {"scheduled_lrs", tensor(scheduled)}};
}

StateProblems LRScheduler::check_state_dict(const StateDict& state) const {
  StateCheck checker(state);
  checker.expect_kind(kind_);
  checker.expect_number("last_epoch");
  const auto expect_each = [&](const char* name, const auto& check_value) {
    if (!checker.expect(name, {std::ssize(base_lrs_)})) return;
    try {
      for (const double value : state.at(name).to_vector<double>()) check_value(value);
    } catch (const Error& error) {
      checker.report(name, join({"is refused by ", error.what()}));
    }
  };
  const auto check_rate = [&](double value) { optimizer_->check_not_negative("a rate", value); };
  expect_each("base_lrs", check_rate);
  if (checker.has("scheduled_lrs")) checker.expect("scheduled_lrs", {std::ssize(base_lrs_)});
  if (checker.has("last_lrs")) {
    expect_each("last_lrs", check_rate);
    expect_each("plateau_factors", check_rate);
    expect_each("last_momenta", [&](double value) { optimizer_->check_momentum(value); });
  }
  return checker.finish();
}

void LRScheduler::load_state_dict(const StateDict& state) {
  refuse_problems("load_state_dict", check_state_dict(state));
  base_lrs_ = state.at("base_lrs").to_vector<double>();
  epoch_ = state.at("last_epoch").item<int64_t>();
  if (state.contains("last_lrs")) {
    for (size_t group = 0; group < base_lrs_.size(); ++group) {
      const auto number = [&](const char* name) { return state.at(name)[static_cast<int64_t>(group)].item<double>(); };
      optimizer_->set_lr(group, number("last_lrs"));
      if (optimizer_->momentum(group)) optimizer_->set_momentum(group, number("last_momenta"));
      optimizer_->groups_[group].plateau_factor = number("plateau_factors");
      optimizer_->groups_[group].scheduled_lr = number(state.contains("scheduled_lrs") ? "scheduled_lrs" : "last_lrs");
    }
  } else if (first_lrs_ == current_lrs()) {
    // Version 1 has no rates, and those of epoch 0 have displaced the optimizer's if that was loaded first.
    for (size_t group = 0; group < base_lrs_.size(); ++group) update(group, epoch_);
  }
}

StepLR::StepLR(Optimizer& optimizer, int64_t step_size, const StepLROptions& options)
    : LRScheduler(optimizer, "StepLR"), step_size_(step_size), options_(options) {
  check(step_size > 0 && options.gamma >= 0, "StepLR", "step_size must be positive, and gamma not negative");
}

void StepLR::update(size_t group, int64_t epoch) {
  if (epoch > 0 && epoch % step_size_ == 0) optimizer().set_lr(group, optimizer().lr(group) * options_.gamma);
}

LambdaLR::LambdaLR(Optimizer& optimizer, std::function<double(int64_t)> factor)
    : LRScheduler(optimizer, "LambdaLR"), factor_(std::move(factor)) {
  check(factor_ != nullptr, "LambdaLR", "the function is empty");
  begin();
}

void LambdaLR::update(size_t group, int64_t epoch) { set_planned_lr(group, base_lr(group) * factor_(epoch)); }

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, const CosineAnnealingLROptions& options)
    : LRScheduler(optimizer, "CosineAnnealingLR"), t_max_(t_max), options_(options) {
  check(t_max > 0 && options.eta_min >= 0, "CosineAnnealingLR", "t_max must be positive, and eta_min not negative");
}

/// As PyTorch does, it scales what is left above eta_min, so that other changes of the rate last.
void CosineAnnealingLR::update(size_t group, int64_t epoch) {
  if (epoch == 0) return;
  const auto height_at = [&](int64_t at) {
    return half_cosine(1, 0, static_cast<double>(at) / static_cast<double>(t_max_));
  };
  const double lr = epoch == 1 ? starting_lr(group) : optimizer().lr(group);
  const double least = options_.eta_min;
  const bool leaves_bottom = (epoch - 1) % t_max_ == 0 && (epoch - 1) / t_max_ % 2 == 1;
  const double next = leaves_bottom ? lr + (base_lr(group) * plateau_factor(group) - least) * height_at(epoch)
                                    : least + (lr - least) * height_at(epoch) / height_at(epoch - 1);
  set_lr_on_curve(group, std::max(next, 0.0));
}

OneCycleLR::OneCycleLR(Optimizer& optimizer, double max_lr, int64_t total_steps, const OneCycleLROptions& options)
    : OneCycleLR(optimizer, std::vector(optimizer.group_count(), max_lr), total_steps, options) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, std::vector<double> max_lrs, int64_t total_steps,
                       const OneCycleLROptions& options)
    : LRScheduler(optimizer, "OneCycleLR"), max_lrs_(std::move(max_lrs)), total_steps_(total_steps), options_(options) {
  constexpr std::string_view kName = "OneCycleLR";
  check(max_lrs_.size() == optimizer.group_count(), kName, "got ", max_lrs_.size(), " peaks for ",
        optimizer.group_count(), " groups");
  check(total_steps > 0, kName, "total_steps must be positive, got ", total_steps);
  check(options.pct_start >= 0 && options.pct_start <= 1, kName, "pct_start must be in [0, 1], got ",
        options.pct_start);
  check(!options.cycle_momentum || optimizer.momentum(), kName,
        "the optimizer has no momentum; pass {.cycle_momentum = false}");
  begin();
}

void OneCycleLR::update(size_t group, int64_t epoch) {
  check(epoch <= total_steps_, "OneCycleLR", "cannot step ", epoch, " times in a cycle of ", total_steps_, " steps");
  const auto now = static_cast<double>(epoch);
  const double peak = options_.pct_start * static_cast<double>(total_steps_) - 1;
  const bool rises = now <= peak;
  const double length = rises ? peak : static_cast<double>(total_steps_ - 1) - peak;
  const double elapsed = rises ? now : now - peak;
  const double progress = length > 0 ? elapsed / length : 1;
  const auto along = [&](double first, double middle, double last) {
    const auto [from, to] = rises ? std::pair(first, middle) : std::pair(middle, last);
    return options_.anneal_strategy == AnnealStrategy::cos ? half_cosine(from, to, progress)
                                                           : from + (to - from) * progress;
  };
  const double first_lr = max_lrs_[group] / options_.div_factor;
  // The step after the last batch overshoots a straight line.
  set_planned_lr(group, std::max(along(first_lr, max_lrs_[group], first_lr / options_.final_div_factor), 0.0));
  if (options_.cycle_momentum && epoch < total_steps_) {
    optimizer().set_momentum(group, along(options_.max_momentum, options_.base_momentum, options_.max_momentum));
  }
}

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, const ReduceLROnPlateauOptions& options)
    : optimizer_(&optimizer),
      options_(options),
      best_((options.mode == ReduceLROnPlateauOptions::Mode::min ? 1 : -1) * std::numeric_limits<double>::infinity()) {
  check(options.factor >= 0 && options.factor < 1, "ReduceLROnPlateau", "factor must be in [0, 1), got ",
        options.factor);
}

StateDict ReduceLROnPlateau::state_dict() const {
  return {
      {"best", tensor(best_)}, {"num_bad_epochs", tensor(bad_epochs_)}, {"cooldown_counter", tensor(cooldown_left_)}};
}

StateProblems ReduceLROnPlateau::check_state_dict(const StateDict& state) const {
  StateCheck checker(state);
  checker.expect("best", {});
  checker.expect_number("num_bad_epochs");
  checker.expect_number("cooldown_counter");
  return checker.finish();
}

void ReduceLROnPlateau::load_state_dict(const StateDict& state) {
  refuse_problems("load_state_dict", check_state_dict(state));
  best_ = state.at("best").item<double>();
  bad_epochs_ = state.at("num_bad_epochs").item<int64_t>();
  cooldown_left_ = state.at("cooldown_counter").item<int64_t>();
}

void ReduceLROnPlateau::step(double metric) {
  detail::refuse_while_frozen("a schedule's step");
  const double sign = options_.mode == ReduceLROnPlateauOptions::Mode::min ? -1 : 1;
  const bool is_relative = options_.threshold_mode == ReduceLROnPlateauOptions::ThresholdMode::rel;
  const double to_beat = is_relative ? best_ * (1 + sign * options_.threshold) : best_ + sign * options_.threshold;
  if (sign * metric > sign * to_beat) {
    best_ = metric;
    bad_epochs_ = 0;
  } else {
    ++bad_epochs_;
  }
  if (cooldown_left_ > 0) {
    --cooldown_left_;
    bad_epochs_ = 0;
  }
  if (bad_epochs_ <= options_.patience) return;
  for (size_t group = 0; group < optimizer_->group_count(); ++group) {
    const double lowered = std::max(optimizer_->lr(group) * options_.factor, options_.min_lr);
    if (optimizer_->lr(group) - lowered <= std::max(options_.eps, 0.0)) continue;
    optimizer_->groups_[group].plateau_factor *= lowered / optimizer_->lr(group);
    optimizer_->set_lr(group, lowered);
  }
  cooldown_left_ = options_.cooldown;
  bad_epochs_ = 0;
}

}  // namespace ebb::optim
