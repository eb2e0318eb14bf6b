#pragma once

#include <cmath>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/random.hpp>

namespace ebb::detail {

/// PyTorch's default for weights and biases alike: uniform within ±1 / sqrt(fan_in).
inline Tensor default_init(const Shape& shape, int64_t fan_in) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  Tensor values = rand(shape);
  values -= 0.5;
  values *= 2 * bound;
  return values;
}

}  // namespace ebb::detail
