#pragma once

// Each update rule's settings, and the factors that follow from them at one step. The updates are in formulas.inl.
// constexpr lets CUDA kernels call these too.

#include <cmath>
#include <cstdint>

namespace ebb::detail {

template <class T>
struct SgdFactors {
  T lr, momentum, gradient_share, weight_decay;
  bool nesterov;
};

struct SgdRule {
  double momentum, dampening, weight_decay;
  bool nesterov;

  size_t moments() const { return momentum != 0 ? 1 : 0; }

  /// `step` counts from 1. The first velocity is the gradient itself, undampened.
  template <class T>
  constexpr SgdFactors<T> factors(double lr, int64_t step) const {
    return {T(lr), T(momentum), T(step == 1 ? 1 : 1 - dampening), T(weight_decay), nesterov};
  }
};

template <class T>
struct AdamFactors {
  T step_size, mean_share, beta2, square_share, root_correction, eps, weight_decay;
};

struct AdamRule {
  double beta1, beta2, eps, weight_decay;

  static size_t moments() { return 2; }

  template <class T>
  constexpr AdamFactors<T> factors(double lr, int64_t step) const {
    const auto correction = [&](double beta) { return 1 - std::pow(beta, static_cast<double>(step)); };
    return {.step_size = T(lr / correction(beta1)),
            .mean_share = T(1 - beta1),
            .beta2 = T(beta2),
            .square_share = T(1 - beta2),
            .root_correction = T(1 / std::sqrt(correction(beta2))),
            .eps = T(eps),
            .weight_decay = T(weight_decay)};
  }
};

}  // namespace ebb::detail
