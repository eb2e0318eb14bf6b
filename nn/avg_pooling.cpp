#include <algorithm>
#include <ebb/nn/avg_pooling.hpp>
#include <ebb/nn/detail/resample.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

template <class Size, class Options>
Tensor average(std::string_view op, const Tensor& input, Size kernel_size, const Options& options) {
  const Window window = pooling_window(
      op, Window::of(as_list(kernel_size), as_list(options.stride), as_list(options.padding), as_list(Size(1))));
  const Tensor batch = as_batch(op, input, window.rank);
  if (is_tracing_graph()) {
    const TracedAttributes modes{{"ceil_mode", options.ceil_mode}, {"count_include_pad", options.count_include_pad}};
    const Tensor result = trace_as("avg_pool", {batch}, attributes_of(window, modes),
                                   [&] { return average(op, batch, kernel_size, options); });
    return input.dim() < batch.dim() ? result.squeeze(0) : result;
  }
  const Shape sizes = spatial_sizes(windowed_shape(op, window, batch.shape(), options.ceil_mode));
  const Tensor result = average_stretches(op, batch, sizes, [&](int64_t which, int64_t place) {
    const Window::Axis& axis = window[which];
    const int64_t extent = batch.size(which + 2);
    const int64_t start = place * axis.stride - axis.padding;
    const int64_t first = std::max<int64_t>(start, 0);
    const int64_t count = std::min(start + axis.size, extent) - first;
    return Stretch{first, count,
                   options.count_include_pad ? std::min(axis.size, extent + axis.padding - start) : count};
  });
  return input.dim() < batch.dim() ? result.squeeze(0) : result;
}

}  // namespace

Tensor avg_pool1d(const Tensor& input, int64_t kernel_size, const AvgPool1dOptions& options) {
  return average("avg_pool1d", input, kernel_size, options);
}

Tensor avg_pool2d(const Tensor& input, Size2d kernel_size, const AvgPool2dOptions& options) {
  return average("avg_pool2d", input, kernel_size, options);
}

Tensor avg_pool3d(const Tensor& input, Size3d kernel_size, const AvgPool3dOptions& options) {
  return average("avg_pool3d", input, kernel_size, options);
}

}  // namespace ebb::nn
