#include <algorithm>
#include <cmath>
#include <ebb/optim/scaling_schedules.hpp>
#include <ebb/tensor/core/check.hpp>

namespace ebb::optim {

using namespace detail;

namespace {

using Factor = std::function<double(int64_t)>;

Factor from_epoch_one(const Factor& factor) {
  check(factor != nullptr, "MultiplicativeLR", "the function is empty");
  return [factor](int64_t epoch) { return epoch > 0 ? factor(epoch) : 1; };
}

/// The factors that move a rate along `curve(share)`, as the share goes from 0 to 1 in `epochs`.
Factor along(const char* op, int64_t epochs, bool is_valid, const char* rule,
             const std::function<double(double)>& curve) {
  check(epochs > 0, op, "total_iters must be positive, got ", epochs);
  check(is_valid, op, rule);
  return [=](int64_t epoch) {
    const auto at = [&](int64_t own) { return curve(static_cast<double>(own) / static_cast<double>(epochs)); };
    if (epoch > epochs) return 1.0;
    return epoch == 0 ? at(0) : at(epoch) / at(epoch - 1);
  };
}

double checked_gamma(const char* op, double gamma) {
  check(gamma >= 0, op, "gamma must not be negative, got ", gamma);
  return gamma;
}

}  // namespace

MultiplicativeLR::MultiplicativeLR(Optimizer& optimizer, const std::function<double(int64_t)>& factor)
    : MultiplicativeLR(optimizer, "MultiplicativeLR", from_epoch_one(factor)) {}

MultiplicativeLR::MultiplicativeLR(Optimizer& optimizer, const char* kind, std::function<double(int64_t)> factor)
    : LRScheduler(optimizer, kind), factor_(std::move(factor)) {
  for (size_t group = 0; group < optimizer.group_count(); ++group) update(group, 0);
}

void MultiplicativeLR::update(size_t group, int64_t epoch) {
  optimizer().set_lr(group, optimizer().lr(group) * factor_(epoch));
}

ExponentialLR::ExponentialLR(Optimizer& optimizer, double gamma)
    : MultiplicativeLR(optimizer, "ExponentialLR",
                       from_epoch_one([own = checked_gamma("ExponentialLR", gamma)](int64_t) { return own; })) {}

MultiStepLR::MultiStepLR(Optimizer& optimizer, const std::vector<int64_t>& milestones, const StepLROptions& options)
    : MultiplicativeLR(optimizer, "MultiStepLR",
                       [milestones, gamma = checked_gamma("MultiStepLR", options.gamma)](int64_t epoch) {
                         return std::pow(gamma, std::ranges::count(milestones, epoch));
                       }) {}

ConstantLR::ConstantLR(Optimizer& optimizer, const ConstantLROptions& options)
    : MultiplicativeLR(
          optimizer, "ConstantLR",
          along("ConstantLR", options.total_iters, options.factor > 0 && options.factor <= 1,
                "the factor must be in (0, 1]", [options](double share) { return share < 1 ? options.factor : 1; })) {}

LinearLR::LinearLR(Optimizer& optimizer, const LinearLROptions& options)
    : MultiplicativeLR(optimizer, "LinearLR",
                       along("LinearLR", options.total_iters,
                             options.start_factor > 0 && options.start_factor <= 1 && options.end_factor >= 0 &&
                                 options.end_factor <= 1,
                             "start_factor must be in (0, 1], and end_factor in [0, 1]", [options](double share) {
                               return std::lerp(options.start_factor, options.end_factor, share);
                             })) {}

PolynomialLR::PolynomialLR(Optimizer& optimizer, const PolynomialLROptions& options)
    : MultiplicativeLR(optimizer, "PolynomialLR",
                       along("PolynomialLR", options.total_iters, options.power >= 0, "the power must not be negative",
                             [options](double share) { return std::pow(1 - share, options.power); })) {}

}  // namespace ebb::optim
