#include <ebb/nn/detail/convolution.hpp>
#include <ebb/nn/detail/init.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::detail {

Tensor cross_correlate(std::string_view op, const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Window& window, int64_t groups) {
  const Tensor batch = as_batch(op, input, window.rank);
  check(weight.numel() > 0, op, "the weight of shape ", weight.shape(), " is empty");
  check(groups > 0 && weight.size(0) % groups == 0, op, "cannot split a weight of shape ", weight.shape(), " into ",
        groups, " groups");
  check(batch.size(1) == weight.size(1) * groups, op, "a weight of shape ", weight.shape(), " takes ",
        weight.size(1) * groups, " channels, but the input has shape ", input.shape());
  check_same_downcast_dtype(op, input, weight);
  if (bias.defined()) {
    check_same_downcast_dtype(op, bias, weight);
    check(bias.shape() == Shape{weight.size(0)}, op, "a bias of shape ", bias.shape(),
          " does not match a weight of shape ", weight.shape());
  }

  Shape shape = windowed_shape(op, window, batch.shape(), false);
  shape[1] = weight.size(0);
  Shape padded = batch.shape();
  for (int64_t axis = 0; axis < window.rank; ++axis) padded[2 + axis] += 2 * window[axis].padding;
  check_shape(op, padded);
  const Tensor result =
      convolve({ConvPass::forward, window, groups}, {.input = batch, .weight = weight, .bias = bias}, shape);
  return input.dim() < batch.dim() ? result.squeeze(0) : result;
}

Tensor initial_filter(std::string_view op, int64_t in_channels, int64_t out_channels, const Window& window,
                      int64_t groups) {
  check_window(op, window);
  check(in_channels > 0 && out_channels > 0 && groups > 0 && in_channels % groups == 0 && out_channels % groups == 0,
        op, "the channels, ", in_channels, " and ", out_channels, ", must be positive multiples of groups, ", groups);
  Shape shape{out_channels, in_channels / groups};
  for (const int64_t size : window.all(&Window::Axis::size)) shape.push_back(size);
  check_shape(op, shape);
  return default_init(shape, product(shape) / out_channels);
}

}  // namespace ebb::detail
