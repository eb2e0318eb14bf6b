#include <ebb/nn/detail/convolution.hpp>
#include <ebb/nn/detail/init.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::detail {

Tensor cross_correlate(std::string_view op, const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Window& window, int64_t groups) {
  const Tensor images = as_image_batch(op, input);
  check(weight.numel() > 0, op, "the weight of shape ", weight.shape(), " is empty");
  check(groups > 0 && weight.size(0) % groups == 0, op, "cannot split a weight of shape ", weight.shape(), " into ",
        groups, " groups");
  check(images.size(1) == weight.size(1) * groups, op, "a weight of shape ", weight.shape(), " takes ",
        weight.size(1) * groups, " channels, but the input has shape ", input.shape());
  check_same_downcast_dtype(op, input, weight);
  if (bias.defined()) {
    check_same_downcast_dtype(op, bias, weight);
    check(bias.shape() == Shape{weight.size(0)}, op, "a bias of shape ", bias.shape(),
          " does not match a weight of shape ", weight.shape());
  }

  const Size2d places = window_places(op, window, images.shape(), false);
  check_shape(op, {images.size(0), images.size(1), images.size(2) + 2 * window.padding.height,
                   images.size(3) + 2 * window.padding.width});
  const Tensor result = convolve({ConvPass::forward, window, groups}, images, weight,
                                 {images.size(0), weight.size(0), places.height, places.width}, bias);
  return input.dim() == 3 ? result.squeeze(0) : result;
}

Tensor initial_filter(std::string_view op, int64_t in_channels, int64_t out_channels, const Window& window,
                      int64_t groups) {
  check_window(op, window);
  check(in_channels > 0 && out_channels > 0 && groups > 0 && in_channels % groups == 0 && out_channels % groups == 0,
        op, "the channels, ", in_channels, " and ", out_channels, ", must be positive multiples of groups, ", groups);
  const Shape shape{out_channels, in_channels / groups, window.size.height, window.size.width};
  check_shape(op, shape);
  return default_init(shape, shape[1] * shape[2] * shape[3]);
}

}  // namespace ebb::detail
