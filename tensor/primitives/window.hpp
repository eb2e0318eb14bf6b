#pragma once

#include <array>
#include <ebb/tensor/core/layout.hpp>

namespace ebb::detail {

/// A Window of two dimensions, in the form that kernels over images take.
struct Window2d {
  Size2d size, stride, padding, dilation;
};

/// How a window slides over the one to three spatial dimensions of [batch, channels, ...].
struct Window {
  struct Axis {
    /// From the first tap to the last.
    int64_t reach() const { return dilation * (size - 1) + 1; }
    bool operator==(const Axis&) const = default;

    int64_t size = 1, stride = 1, padding = 0, dilation = 1;
  };

  /// One entry of each list for each dimension.
  static Window of(const IntList& size, const IntList& stride, const IntList& padding, const IntList& dilation) {
    Window window{size.size()};
    for (int64_t i = 0; i < window.rank; ++i)
      window.axes.at(static_cast<size_t>(i)) = {size[i], stride[i], padding[i], dilation[i]};
    return window;
  }

  const Axis& operator[](int64_t axis) const { return axes[static_cast<size_t>(axis)]; }
  /// One setting of every axis, such as `all(&Axis::stride)`.
  IntList all(int64_t Axis::* setting) const {
    IntList values;
    for (int64_t i = 0; i < rank; ++i) values.push_back((*this)[i].*setting);
    return values;
  }
  /// The rank must be 2.
  Window2d planar() const {
    const auto& [y, x, unused] = axes;
    return {{y.size, x.size}, {y.stride, x.stride}, {y.padding, x.padding}, {y.dilation, x.dilation}};
  }
  bool operator==(const Window&) const = default;

  int64_t rank;
  std::array<Axis, 3> axes{};
};

/// The order in memory of [batch, channels, spatial dimensions...] with the channels innermost.
inline Dims channels_last_order(int64_t rank) {
  Dims order = row_major_order(rank);
  order.erase(1);
  order.push_back(1);
  return order;
}

/// The same for [batch, channels, height, width].
inline Dims image_order() { return {0, 2, 3, 1}; }

}  // namespace ebb::detail
