#include <ebb/nn/adaptive_pooling.hpp>
#include <ebb/nn/detail/resample.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

Tensor pool_to(std::string_view op, const Tensor& input, const IntList& size, decltype(sum_stretches) pool) {
  check(std::ranges::min(size) > 0, op, "the output size must be positive, got ", size);
  Tensor batch = as_batch(op, input, size.size()).to(widened(input.dtype()));
  // The width comes first, so that the first of tied maxima is the first in row-major order.
  for (int64_t dim = batch.dim() - 1; dim >= 2; --dim) {
    const int64_t outputs = size[dim - 2];
    const int64_t extent = batch.size(dim);
    check_shape(op, {extent, outputs});
    batch = pool(batch, dim, outputs, [&](int64_t output) {
      const int64_t first = output * extent / outputs;
      const int64_t count = ceil_div((output + 1) * extent, outputs) - first;
      return Stretch{first, count, 1 / static_cast<double>(count)};
    });
  }
  return (input.dim() < batch.dim() ? batch.squeeze(0) : batch).to(input.dtype());
}

}  // namespace

Tensor adaptive_avg_pool1d(const Tensor& input, int64_t output_size) {
  return pool_to("adaptive_avg_pool1d", input, as_list(output_size), sum_stretches);
}

Tensor adaptive_avg_pool2d(const Tensor& input, Size2d output_size) {
  return pool_to("adaptive_avg_pool2d", input, as_list(output_size), sum_stretches);
}

Tensor adaptive_avg_pool3d(const Tensor& input, Size3d output_size) {
  return pool_to("adaptive_avg_pool3d", input, as_list(output_size), sum_stretches);
}

Tensor adaptive_max_pool1d(const Tensor& input, int64_t output_size) {
  return pool_to("adaptive_max_pool1d", input, as_list(output_size), max_of_stretches);
}

Tensor adaptive_max_pool2d(const Tensor& input, Size2d output_size) {
  return pool_to("adaptive_max_pool2d", input, as_list(output_size), max_of_stretches);
}

Tensor adaptive_max_pool3d(const Tensor& input, Size3d output_size) {
  return pool_to("adaptive_max_pool3d", input, as_list(output_size), max_of_stretches);
}

}  // namespace ebb::nn
