#pragma once

#include <algorithm>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail {

/// What a Scatter leaves in an element. NaN wins in max and min.
template <class T>
constexpr T scattered(ScatterOp op, T old, T value) {
  const bool is_nan = value != value;  // NOLINT(misc-redundant-expression)
  switch (op) {
    case ScatterOp::add: return static_cast<T>(old + value);
    case ScatterOp::multiply:
      if constexpr (std::same_as<T, bool>) {
        return old && value;
      } else {
        return static_cast<T>(old * value);
      }
    case ScatterOp::max: return is_nan ? value : std::max(old, value);
    case ScatterOp::min: return is_nan ? value : std::min(old, value);
    case ScatterOp::overwrite: break;
  }
  return value;
}

}  // namespace ebb::detail
