#include <ebb/nn/conv_padding.hpp>
#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/detail/convolution.hpp>
#include <ebb/nn/detail/init.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <utility>

namespace ebb::detail {
namespace {

/// `channels` names the first two dimensions of the weight.
void check_filter(const Tensor& input, const Tensor& weight, const Sliding& sliding, const char* channels) {
  constexpr std::array kSizes{"size", "height, width", "depth, height, width"};
  const std::string_view op = sliding.op;
  check(weight.dim() == 2 + sliding.rank(), op, "expected a weight of [", channels, ", ",
        kSizes.at(static_cast<size_t>(sliding.rank() - 1)), "], got shape ", weight.shape());
  check(weight.numel() > 0, op, "the weight of shape ", weight.shape(), " is empty");
  check(sliding.groups > 0 && weight.size(0) % sliding.groups == 0, op, "cannot split a weight of shape ",
        weight.shape(), " into ", sliding.groups, " groups");
  check_same_downcast_dtype(op, input, weight);
}

void check_channels(std::string_view op, const Tensor& batch, const Tensor& weight, const Tensor& bias, int64_t in,
                    int64_t out) {
  check(batch.size(1) == in, op, "a weight of shape ", weight.shape(), " takes ", in,
        " channels, but the input has shape ", batch.shape());
  if (!bias.defined()) return;
  check_same_downcast_dtype(op, bias, weight);
  check(bias.shape() == Shape{out}, op, "a bias of shape ", bias.shape(), " does not match a weight of shape ",
        weight.shape());
}

/// A kernel pads with zeros, and evenly. This adds whatever else is asked for, and takes that off the window.
Tensor padded_for(Window& window, const Tensor& batch, const Sliding& sliding) {
  std::vector<int64_t> amounts;
  for (int64_t i = window.rank - 1; i >= 0; --i) {
    Window::Axis& axis = window.axes.at(static_cast<size_t>(i));
    const int64_t both = sliding.mode == nn::PadMode::constant ? 0 : std::exchange(axis.padding, 0);
    amounts.insert(amounts.end(), {both, both + (sliding.is_same ? (axis.reach() - 1) % 2 : 0)});
  }
  return std::ranges::max(amounts) > 0 ? nn::pad(batch, amounts, {sliding.mode}) : batch;
}

}  // namespace

bool is_same_padding(std::string_view name) {
  check(name == "same" || name == "valid", "padding", R"(expected "same" or "valid", got ")", name, "\"");
  return name == "same";
}

Window Sliding::window_for(const IntList& size) const {
  Window window = Window::of(size, stride, padding, dilation);
  check_window(op, window);
  if (!is_same) return window;
  check(std::ranges::max(stride) == 1, op, "\"same\" padding needs a stride of 1, got ", stride);
  for (Window::Axis& axis : window.axes) axis.padding = (axis.reach() - 1) / 2;
  return window;
}

Tensor cross_correlate(const Tensor& input, const Tensor& weight, const Tensor& bias, const Sliding& sliding) {
  const std::string_view op = sliding.op;
  Tensor batch = as_batch(op, input, sliding.rank());
  check_filter(input, weight, sliding, "out, in / groups");
  check_channels(op, batch, weight, bias, weight.size(1) * sliding.groups, weight.size(0));
  Window window = sliding.window_for(spatial_sizes(weight.shape()));
  if (sliding.is_same || sliding.mode != nn::PadMode::constant) batch = padded_for(window, batch, sliding);

  Shape shape = windowed_shape(op, window, batch.shape(), false);
  shape[1] = weight.size(0);
  Shape padded = batch.shape();
  for (int64_t axis = 0; axis < window.rank; ++axis) padded[2 + axis] += 2 * window[axis].padding;
  check_shape(op, padded);
  const Tensor result =
      convolve({ConvPass::forward, window, sliding.groups}, {.input = batch, .weight = weight, .bias = bias}, shape);
  return input.dim() < batch.dim() ? result.squeeze(0) : result;
}

Tensor cross_correlate_transposed(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                  const Sliding& sliding) {
  const std::string_view op = sliding.op;
  Tensor batch = as_batch(op, input, sliding.rank());
  check_filter(input, weight, sliding, "in, out / groups");
  Shape shape{batch.size(0), weight.size(1) * sliding.groups};
  check_channels(op, batch, weight, bias, weight.size(0), shape[1]);
  const Window window = sliding.window_for(spatial_sizes(weight.shape()));

  Shape per_channel{-1};
  std::vector<int64_t> spare;  // the convolution of the result may have more places than the input has pixels
  for (int64_t i = 0; i < window.rank; ++i) {
    const Window::Axis& axis = window[i];
    const int64_t extra = sliding.output_padding[i];
    check(extra >= 0 && extra < std::max(axis.stride, axis.dilation), op, "output_padding ", sliding.output_padding,
          " must be less than the stride or the dilation, and not negative");
    shape.push_back((batch.size(2 + i) - 1) * axis.stride - 2 * axis.padding + axis.reach() + extra);
    check(shape[-1] > 0, op, "padding ", sliding.padding, " leaves nothing of an input of shape ", input.shape());
    spare.insert(spare.begin(), {0, extra / axis.stride});
    per_channel.push_back(1);
  }
  if (std::ranges::max(spare) > 0) batch = nn::pad(batch, spare);
  const Conv conv{.pass = ConvPass::input_grad, .window = window, .groups = sliding.groups, .may_skip_zeros = false};
  Tensor result = convolve(conv, {.weight = weight, .upstream = batch}, shape);
  if (bias.defined()) result = result + downcast(bias).reshape(per_channel);
  return input.dim() < batch.dim() ? result.squeeze(0) : result;
}

Tensor initial_filter(int64_t in_channels, int64_t out_channels, const IntList& size, const Sliding& sliding) {
  const int64_t groups = sliding.groups;
  sliding.window_for(size);
  check(in_channels > 0 && out_channels > 0 && groups > 0 && in_channels % groups == 0 && out_channels % groups == 0,
        sliding.op, "the channels, ", in_channels, " and ", out_channels, ", must be positive multiples of groups, ",
        groups);
  Shape shape{out_channels, in_channels / groups};
  for (const int64_t length : size) shape.push_back(length);
  check_shape(sliding.op, shape);
  return default_init(shape, product(shape) / out_channels);
}

}  // namespace ebb::detail
