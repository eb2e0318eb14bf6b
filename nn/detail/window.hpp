#pragma once

// What convolution and pooling share.

#include <ebb/tensor/primitives/primitives.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

void check_window(std::string_view op, const Window& window);

/// A stride of 0 stands for the size. The padding may be half of the size at most.
Window pooling_window(std::string_view op, Size2d size, Size2d stride, Size2d padding, Size2d dilation);

/// `input` as [batch, channels, height, width], from that or from a single image.
Tensor as_image_batch(std::string_view op, const Tensor& input);

/// [batch, channels, length], or one such sequence, as images of height 1.
Tensor as_rows(std::string_view op, const Tensor& input);

/// How many places the window takes over `images`. In `ceil_mode`, the last may hang over the edge.
Size2d window_places(std::string_view op, const Window& window, const Shape& images, bool ceil_mode);

}  // namespace ebb::detail
