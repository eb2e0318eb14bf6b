#pragma once

#include <ebb/tensor/core/layout.hpp>

namespace ebb::detail {

/// A contiguous array with elements, as lines along one of its dimensions.
struct Lines {
  Lines(const Shape& shape, int64_t dim) : length(shape[dim]), count(product(shape) / length) {
    for (int64_t inner = dim + 1; inner < shape.size(); ++inner) stride *= shape[inner];
  }

  constexpr int64_t start_of(int64_t line) const { return line / stride * length * stride + line % stride; }

  int64_t length;
  int64_t count;
  int64_t stride = 1;
};

/// Whether `a` sorts before `b`. NaN is the largest value.
template <class T>
constexpr bool precedes(T a, T b, bool descending) {
  const T low = descending ? b : a;
  const T high = descending ? a : b;
  return low < high || (high != high && low == low);  // NOLINT(misc-redundant-expression)
}

}  // namespace ebb::detail
