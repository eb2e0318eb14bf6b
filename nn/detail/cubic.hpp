#pragma once

#include <ebb/tensor/elementwise.hpp>

namespace ebb::detail {

/// The weights of the four neighbours of a point that lies `t` past the second, by Keys's kernel with a = -0.75.
inline std::array<Tensor, 4> cubic_weights(const Tensor& t) {
  constexpr double a = -0.75;
  const auto near = [](const Tensor& x) { return ((a + 2) * x - (a + 3)) * x * x + 1; };
  const auto far = [](const Tensor& x) { return ((a * x - 5 * a) * x + 8 * a) * x - 4 * a; };
  return {far(t + 1), near(t), near(1 - t), far(2 - t)};
}

}  // namespace ebb::detail
