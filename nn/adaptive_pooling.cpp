#include <ebb/nn/adaptive_pooling.hpp>
#include <ebb/nn/detail/resample.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

Tensor pool_to(std::string_view op, const Tensor& input, Size2d size, decltype(sum_stretches) pool) {
  check(size.height > 0 && size.width > 0, op, "the output size must be positive, got ", size);
  Tensor images = as_batch(op, input, 2).to(widened(input.dtype()));
  check_shape(op, {images.size(2), size.height, images.size(3), size.width});
  // The width comes first, so that the first of tied maxima is the first in row-major order.
  for (const int64_t dim : {3, 2}) {
    const int64_t outputs = dim == 2 ? size.height : size.width;
    const int64_t extent = images.size(dim);
    images = pool(images, dim, outputs, [&](int64_t output) {
      const int64_t first = output * extent / outputs;
      const int64_t count = ceil_div((output + 1) * extent, outputs) - first;
      return Stretch{first, count, 1 / static_cast<double>(count)};
    });
  }
  return (input.dim() == 3 ? images.squeeze(0) : images).to(input.dtype());
}

}  // namespace

Tensor adaptive_avg_pool1d(const Tensor& input, int64_t output_size) {
  return pool_to("adaptive_avg_pool1d", as_rows("adaptive_avg_pool1d", input), {1, output_size}, sum_stretches)
      .squeeze(-2);
}

Tensor adaptive_avg_pool2d(const Tensor& input, Size2d output_size) {
  return pool_to("adaptive_avg_pool2d", input, output_size, sum_stretches);
}

Tensor adaptive_max_pool1d(const Tensor& input, int64_t output_size) {
  return pool_to("adaptive_max_pool1d", as_rows("adaptive_max_pool1d", input), {1, output_size}, max_of_stretches)
      .squeeze(-2);
}

Tensor adaptive_max_pool2d(const Tensor& input, Size2d output_size) {
  return pool_to("adaptive_max_pool2d", input, output_size, max_of_stretches);
}

}  // namespace ebb::nn
