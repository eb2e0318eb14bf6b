#pragma once

// What convolution and pooling share.

#include <ebb/tensor/primitives/primitives.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

inline IntList as_list(int64_t length) { return {length}; }
inline IntList as_list(Size2d size) { return {size.height, size.width}; }
inline IntList as_list(Size3d size) { return {size.depth, size.height, size.width}; }

/// The window of a pooling with these options.
Window window_of(const IntList& size, const auto& options) {
  return Window::of(size, as_list(options.stride), as_list(options.padding), as_list(options.dilation));
}

/// The sizes after the first two.
inline IntList spatial_sizes(const Shape& shape) { return IntList(std::span(shape.begin() + 2, shape.end())); }

void check_window(std::string_view op, const Window& window);

/// Checks a window for pooling, where a stride of 0 stands for the size. The padding may be half of the size at most.
Window pooling_window(std::string_view op, Window window);

/// `input` as [batch, channels, ...] with `rank` spatial dimensions, from that or from a single sample.
Tensor as_batch(std::string_view op, const Tensor& input, int64_t rank);

/// The shape of `batch`, with the number of places that the window takes along each spatial dimension. In `ceil_mode`,
/// the last may hang over the edge.
Shape windowed_shape(std::string_view op, const Window& window, const Shape& batch, bool ceil_mode);

}  // namespace ebb::detail
