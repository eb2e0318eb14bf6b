#pragma once

// Schedules that multiply the current rates. So several can be stepped together, as under PyTorch's ChainedScheduler.

#include <ebb/optim/schedules.hpp>

namespace ebb::optim {

/// Multiplies the rates by `factor(epoch)` in each epoch from 1 on.
class MultiplicativeLR : public LRScheduler {
 public:
  MultiplicativeLR(Optimizer& optimizer, const std::function<double(int64_t)>& factor);

 protected:
  /// This `factor` is asked for epoch 0 too.
  MultiplicativeLR(Optimizer& optimizer, const char* kind, std::function<double(int64_t)> factor);

 private:
  void update(size_t group, int64_t epoch) final;

  std::function<double(int64_t)> factor_;
};

/// Multiplies the rates by gamma in each epoch.
struct ExponentialLR : MultiplicativeLR {
  ExponentialLR(Optimizer& optimizer, double gamma);
};

/// Multiplies the rates by gamma at each milestone.
struct MultiStepLR : MultiplicativeLR {
  MultiStepLR(Optimizer& optimizer, const std::vector<int64_t>& milestones, const StepLROptions& options = {});
};

/// For ConstantLR.
struct ConstantLROptions {
  double factor = 1.0 / 3;
  int64_t total_iters = 5;
};

/// Keeps the rates lower by a factor for the first epochs.
struct ConstantLR : MultiplicativeLR {
  explicit ConstantLR(Optimizer& optimizer, const ConstantLROptions& options = {});
};

/// For LinearLR.
struct LinearLROptions {
  double start_factor = 1.0 / 3;
  double end_factor = 1;
  int64_t total_iters = 5;
};

/// A factor that goes in a straight line from start to end, as for a warm-up.
struct LinearLR : MultiplicativeLR {
  explicit LinearLR(Optimizer& optimizer, const LinearLROptions& options = {});
};

/// For PolynomialLR.
struct PolynomialLROptions {
  int64_t total_iters = 5;
  double power = 1;
};

/// A factor of (1 - epoch / total_iters)^power, which ends at 0.
struct PolynomialLR : MultiplicativeLR {
  explicit PolynomialLR(Optimizer& optimizer, const PolynomialLROptions& options = {});
};

}  // namespace ebb::optim
