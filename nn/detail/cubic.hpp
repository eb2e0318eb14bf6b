#pragma once

#include <array>

namespace ebb::detail {

/// The weights of the four neighbours of a point that lies `t` past the second, by Keys's kernel with a = -0.75.
template <class Number>
std::array<Number, 4> cubic_weights(const Number& t) {
  constexpr double a = -0.75;
  const auto near = [](const Number& x) { return ((a + 2) * x - (a + 3)) * x * x + 1; };
  const auto far = [](const Number& x) { return ((a * x - 5 * a) * x + 8 * a) * x - 4 * a; };
  return {far(t + 1), near(t), near(1 - t), far(2 - t)};
}

}  // namespace ebb::detail
