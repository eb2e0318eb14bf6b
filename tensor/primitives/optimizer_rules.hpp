#pragma once

// Each update rule's settings, and the factors that follow from them at one step. The updates are in updates.inl.
// constexpr lets CUDA kernels call these too.

#include <cmath>
#include <cstdint>

namespace ebb::detail {

inline constexpr size_t kMaxMoments = 3;

/// The settings that a schedule changes. Adam's momentum is its first beta.
struct Hyperparameters {
  double lr, momentum;
};

constexpr Hyperparameters hyperparameters_in(const double* elements) { return {elements[0], elements[1]}; }

template <class T>
struct SgdFactors {
  T lr, momentum, gradient_share, weight_decay;
  bool nesterov;
};

struct SgdRule {
  double dampening, weight_decay;
  bool has_momentum, nesterov;

  bool operator==(const SgdRule&) const = default;
  size_t moments() const { return has_momentum ? 1 : 0; }

  /// `step` counts from 1. The first velocity is the gradient itself, undampened.
  template <class T>
  constexpr SgdFactors<T> factors(Hyperparameters hyperparameters, int64_t step) const {
    return {T(hyperparameters.lr), T(hyperparameters.momentum), T(step == 1 ? 1 : 1 - dampening), T(weight_decay),
            nesterov};
  }
};

template <class T>
struct AdamFactors {
  T step_size, mean_share, beta2, square_share, root_correction, eps, weight_decay, shrinkage;
  bool amsgrad;
};

struct AdamRule {
  double beta2, eps, weight_decay;
  bool decouples_decay, amsgrad;

  bool operator==(const AdamRule&) const = default;
  size_t moments() const { return amsgrad ? 3 : 2; }

  template <class T>
  constexpr AdamFactors<T> factors(Hyperparameters hyperparameters, int64_t step) const {
    // A power below e^-40 leaves no trace in the difference, and is slow once it underflows.
    const auto steps = static_cast<double>(step);
    const auto correction = [steps](double beta) { return steps * (1 - beta) > 40 ? 1 : 1 - std::pow(beta, steps); };
    return {.step_size = T(hyperparameters.lr / correction(hyperparameters.momentum)),
            .mean_share = T(1 - hyperparameters.momentum),
            .beta2 = T(beta2),
            .square_share = T(1 - beta2),
            .root_correction = T(1 / std::sqrt(correction(beta2))),
            .eps = T(eps),
            .weight_decay = T(decouples_decay ? 0 : weight_decay),
            .shrinkage = T(decouples_decay ? 1 - hyperparameters.lr * weight_decay : 1),
            .amsgrad = amsgrad};
  }
};

template <class T>
struct RmspropFactors {
  T lr, momentum, alpha, share, eps, weight_decay;
  bool centered;
};

struct RmspropRule {
  double alpha, eps, weight_decay;
  bool has_momentum, centered;

  bool operator==(const RmspropRule&) const = default;
  size_t moments() const {
    if (centered) return 3;
    return has_momentum ? 2 : 1;
  }

  template <class T>
  constexpr RmspropFactors<T> factors(Hyperparameters hyperparameters, int64_t /*step*/) const {
    return {
        T(hyperparameters.lr), T(hyperparameters.momentum), T(alpha), T(1 - alpha), T(eps), T(weight_decay), centered};
  }
};

template <class T>
struct AdagradFactors {
  T step_size, weight_decay, initial_squares, eps;
};

struct AdagradRule {
  double lr_decay, weight_decay, initial_squares, eps;

  bool operator==(const AdagradRule&) const = default;
  static size_t moments() { return 1; }

  template <class T>
  constexpr AdagradFactors<T> factors(Hyperparameters hyperparameters, int64_t step) const {
    return {T(hyperparameters.lr / (1 + static_cast<double>(step - 1) * lr_decay)), T(weight_decay), T(initial_squares),
            T(eps)};
  }
};

}  // namespace ebb::detail
