#pragma once

// Where the patches of a convolution lie in its padded, channels-last input.

#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/staging.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail::cpu {

struct ConvGeometry {
  ConvGeometry(const Conv& conv, const Shape& input, const Shape& output)
      : window(conv.window.planar()),
        groups(conv.groups),
        images(input[0]),
        group_inputs(input[1] / groups),
        outputs(output[1]),
        group_outputs(outputs / groups),
        output_size(output[2], output[3]),
        padded_shape{images, input[1], input[2] + 2 * window.padding.height, input[3] + 2 * window.padding.width},
        padded_strides(dense_strides(padded_shape, image_order())) {}

  bool is_padded() const { return window.padding.height > 0 || window.padding.width > 0; }
  int64_t image_pixels() const { return output_size.height * output_size.width; }
  int64_t tap_column_stride() const { return window.dilation.width * padded_strides[3]; }
  int64_t tap_row_stride() const { return window.dilation.height * padded_strides[2]; }

  /// `inner`, repeated at the start of each output pixel's patch in one padded image.
  Loop around_pixels(Loop inner) const {
    return inner.nest(output_size.width, {window.stride.width * padded_strides[3]})
        .nest(output_size.height, {window.stride.height * padded_strides[2]});
  }

  /// The start of every patch, in the order of the output.
  Loop patches() const { return around_pixels(Loop()).nest(images, {padded_strides[0]}); }

  /// One group's elements of a patch, in the order of the weight's rows.
  Loop taps() const {
    return Loop(group_inputs, 1)
        .nest(window.size.width, {tap_column_stride()})
        .nest(window.size.height, {tap_row_stride()});
  }

  /// The zeros on either side of a row, and the elements between them.
  int64_t margin() const { return window.padding.width * padded_shape[1]; }
  int64_t row_length() const { return padded_strides[2] - 2 * margin(); }

  Window2d window;
  int64_t groups, images, group_inputs, outputs, group_outputs;
  Size2d output_size;
  Shape padded_shape;
  Strides padded_strides;
};

/// Writes `rows` of the padded images, one after the other. The dtype may be another.
void pad(const ConvGeometry& g, Range rows, Elements input, Elements padded);
/// The input itself, or a padded copy in its dtype.
Elements padded(const ConvGeometry& g, const Array& input, Workspace& workspace);
/// Copies the inside of some padded images to their place among all.
void crop(const ConvGeometry& g, Range images, Elements padded, Elements all);

}  // namespace ebb::detail::cpu
