#include <ebb/nn/conv_transpose.hpp>
#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/detail/convolution.hpp>
#include <ebb/nn/detail/init.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/nn/padding.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::nn {

using namespace detail;

Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dFuncOptions& options) {
  constexpr std::string_view kName = "conv_transpose2d";
  Tensor images = as_batch(kName, input, 2);
  check(weight.dim() == 4 && weight.numel() > 0, kName,
        "expected a weight of [in, out / groups, height, width], got shape ", weight.shape());
  check(options.groups > 0 && weight.size(0) % options.groups == 0, kName, "cannot split a weight of shape ",
        weight.shape(), " into ", options.groups, " groups");
  check(images.size(1) == weight.size(0), kName, "a weight of shape ", weight.shape(), " takes ", weight.size(0),
        " channels, but the input has shape ", input.shape());
  check_same_downcast_dtype(kName, input, weight);
  check_shape_of(kName, "bias", bias, {weight.size(1) * options.groups});
  if (bias.defined()) check_same_downcast_dtype(kName, bias, weight);

  const Conv conv{.pass = ConvPass::input_grad,
                  .window = window_of(spatial_sizes(weight.shape()), options),
                  .groups = options.groups,
                  .may_skip_zeros = false};
  check_window(kName, conv.window);
  const Window2d window = conv.window.planar();
  const Size2d extra = options.output_padding;
  const auto extent = [&](int64_t Size2d::* axis, int64_t places) {
    check(extra.*axis >= 0 && extra.*axis < std::max(window.stride.*axis, window.dilation.*axis), kName,
          "output_padding ", extra, " must be less than the stride or the dilation, and not negative");
    const int64_t size = (places - 1) * window.stride.*axis - 2 * window.padding.*axis +
                         window.dilation.*axis * (window.size.*axis - 1) + 1 + extra.*axis;
    check(size > 0, kName, "padding ", window.padding, " leaves nothing of images of shape ", input.shape());
    return size;
  };
  const Shape shape{images.size(0), weight.size(1) * options.groups, extent(&Size2d::height, images.size(2)),
                    extent(&Size2d::width, images.size(3))};

  // The convolution of that result may have more places than the input has pixels.
  const Size2d spare{extra.height / window.stride.height, extra.width / window.stride.width};
  if (spare.height > 0 || spare.width > 0) images = pad(images, {0, spare.width, 0, spare.height});
  Tensor result = convolve(conv, {.weight = weight, .upstream = images}, shape);
  if (bias.defined()) result = result + downcast(bias).reshape({-1, 1, 1});
  return input.dim() == 3 ? result.squeeze(0) : result;
}

ConvTranspose2d::ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
                                 const ConvTranspose2dOptions& options)
    // The weight is that of the convolution the other way.
    : weight(add_parameter("weight", initial_filter("ConvTranspose2d", out_channels, in_channels,
                                                    window_of(as_list(kernel_size), options), options.groups))),
      bias(add_parameter("bias", options.bias ? default_init({out_channels}, weight[0].numel()) : Tensor())),
      options_{options.stride, options.padding, options.output_padding, options.groups, options.dilation} {}

}  // namespace ebb::nn
