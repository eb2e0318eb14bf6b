#pragma once

#include <algorithm>
#include <ebb/tensor/core/layout.hpp>

namespace ebb::detail {

/// The image coordinates of one axis of a window, without the padding.
struct Taps {
  int64_t first, end, step;
};

constexpr Taps taps_inside(int64_t start, int64_t size, int64_t dilation, int64_t extent) {
  const int64_t first = start >= 0 ? start : start + round_up(-start, dilation);
  return {first, std::min(start + (size - 1) * dilation + 1, extent), dilation};
}

}  // namespace ebb::detail
