#include <algorithm>
#include <ebb/nn/avg_pooling.hpp>
#include <ebb/nn/detail/resample.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

Tensor average(std::string_view op, const Tensor& input, Size2d kernel_size, const AvgPool2dOptions& options) {
  const Window window = pooling_window(op, kernel_size, options.stride, options.padding, 1);
  Tensor images = as_image_batch(op, input).to(widened(input.dtype()));
  const Size2d places = window_places(op, window, images.shape(), options.ceil_mode);
  for (const int64_t dim : {2, 3}) {
    const auto axis = dim == 2 ? &Size2d::height : &Size2d::width;
    const int64_t size = window.size.*axis;
    const int64_t padding = window.padding.*axis;
    const int64_t extent = images.size(dim);
    images = sum_stretches(images, dim, places.*axis, [&](int64_t place) {
      const int64_t start = place * window.stride.*axis - padding;
      const int64_t first = std::max<int64_t>(start, 0);
      const int64_t count = std::min(start + size, extent) - first;
      const int64_t divisor = options.count_include_pad ? std::min(size, extent + padding - start) : count;
      return Stretch{first, count, 1 / static_cast<double>(divisor)};
    });
  }
  return (input.dim() == 3 ? images.squeeze(0) : images).to(input.dtype());
}

}  // namespace

Tensor avg_pool1d(const Tensor& input, int64_t kernel_size, const AvgPool1dOptions& options) {
  const AvgPool2dOptions planar{{1, options.stride != 0 ? options.stride : kernel_size},
                                {0, options.padding},
                                options.ceil_mode,
                                options.count_include_pad};
  return average("avg_pool1d", as_rows("avg_pool1d", input), {1, kernel_size}, planar).squeeze(-2);
}

Tensor avg_pool2d(const Tensor& input, Size2d kernel_size, const AvgPool2dOptions& options) {
  return average("avg_pool2d", input, kernel_size, options);
}

}  // namespace ebb::nn
