#include <ebb/nn/detail/window.hpp>
#include <ebb/nn/pooling.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/primitives/primitives.hpp>
#include <limits>

namespace ebb::nn {

using namespace detail;

namespace {

/// Only a dilation wider than the input lets a window step over all of it.
bool misses_input(const Window::Axis& axis, int64_t extent, int64_t places) {
  for (int64_t start = -axis.padding; start < std::min<int64_t>(places * axis.stride - axis.padding, 0);
       start += axis.stride) {
    if (start + round_up(-start, axis.dilation) >= extent) return true;
  }
  return false;
}

Tensor maxima_of(std::string_view op, const Tensor& input, const Window& given, bool ceil_mode) {
  const Tensor batch = as_batch(op, input, given.rank);
  const Window window = pooling_window(op, given);
  const Shape shape = windowed_shape(op, window, batch.shape(), ceil_mode);
  for (int64_t axis = 0; axis < window.rank; ++axis) {
    if (misses_input(window[axis], batch.size(2 + axis), shape[2 + axis])) {
      fail(op, "with dilation ", window.all(&Window::Axis::dilation),
           ", a window sees only padding around an input of shape ", input.shape());
    }
  }
  check(product(spatial_sizes(batch.shape())) <= std::numeric_limits<int32_t>::max(), op, "the samples of shape ",
        input.shape(), " have 2^31 pixels or more");
  const auto pool = [&] { return pool_maxima({window}, batch, shape); };
  const Tensor maxima = is_tracing_graph()
                            ? trace_as("max_pool", {batch}, attributes_of(window, {{"ceil_mode", ceil_mode}}), pool)
                            : pool();
  return input.dim() < batch.dim() ? maxima.squeeze(0) : maxima;
}

}  // namespace

Tensor max_pool1d(const Tensor& input, int64_t kernel_size, const MaxPool1dOptions& options) {
  return maxima_of("max_pool1d", input, window_of(as_list(kernel_size), options), options.ceil_mode);
}

Tensor max_pool2d(const Tensor& input, Size2d kernel_size, const MaxPool2dOptions& options) {
  return maxima_of("max_pool2d", input, window_of(as_list(kernel_size), options), options.ceil_mode);
}

Tensor max_pool3d(const Tensor& input, Size3d kernel_size, const MaxPool3dOptions& options) {
  return maxima_of("max_pool3d", input, window_of(as_list(kernel_size), options), options.ceil_mode);
}

}  // namespace ebb::nn
