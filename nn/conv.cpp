#include <ebb/nn/conv.hpp>
#include <ebb/nn/detail/init.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/detail/autocast.hpp>
#include <ebb/tensor/detail/operations.hpp>
#include <ebb/tensor/detail/tensor_impl.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

int64_t fan_in_of(const Shape& weight) { return weight[1] * weight[2] * weight[3]; }

Tensor initial_weight(int64_t in_channels, int64_t out_channels, Size2d kernel_size, const Conv2dOptions& options) {
  check_window("Conv2d", {kernel_size, options.stride, options.padding, options.dilation});
  const int64_t groups = options.groups;
  check(in_channels > 0 && out_channels > 0 && groups > 0 && in_channels % groups == 0 && out_channels % groups == 0,
        "Conv2d", "the ", in_channels, " input and ", out_channels,
        " output channels must be positive multiples of groups, ", groups);
  const Shape shape{out_channels, in_channels / groups, kernel_size.height, kernel_size.width};
  check_shape("Conv2d", shape);
  return default_init(shape, fan_in_of(shape));
}

}  // namespace

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Conv2dFuncOptions& options) {
  const Tensor images = as_image_batch("conv2d", input);
  const int64_t groups = options.groups;
  check(weight.dim() == 4 && weight.numel() > 0, "conv2d",
        "expected a weight of [out, in / groups, height, width], got shape ", weight.shape());
  check(groups > 0 && weight.size(0) % groups == 0, "conv2d", "cannot split a weight of shape ", weight.shape(),
        " into ", groups, " groups");
  check(images.size(1) == weight.size(1) * groups, "conv2d", "a weight of shape ", weight.shape(), " takes ",
        weight.size(1) * groups, " channels, but the input has shape ", input.shape());
  check_same_lowered_dtype("conv2d", input, weight);
  if (bias.defined()) {
    check_same_lowered_dtype("conv2d", bias, weight);
    check(bias.shape() == Shape{weight.size(0)}, "conv2d", "a bias of shape ", bias.shape(),
          " does not match a weight of shape ", weight.shape());
  }

  const Window window{{weight.size(2), weight.size(3)}, options.stride, options.padding, options.dilation};
  const Size2d places = window_places("conv2d", window, images.shape(), false);
  check_shape("conv2d", {images.size(0), images.size(1), images.size(2) + 2 * window.padding.height,
                         images.size(3) + 2 * window.padding.width});
  const Tensor result = convolve({ConvPass::forward, window, groups}, images, weight,
                                 {images.size(0), weight.size(0), places.height, places.width}, bias);
  return input.dim() == 3 ? result.squeeze(0) : result;
}

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size, const Conv2dOptions& options)
    : weight(add_parameter("weight", initial_weight(in_channels, out_channels, kernel_size, options))),
      bias(add_parameter("bias", options.bias ? default_init({out_channels}, fan_in_of(weight.shape())) : Tensor())),
      options_{options.stride, options.padding, options.dilation, options.groups} {}

}  // namespace ebb::nn
