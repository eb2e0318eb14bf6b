#include <ebb/nn/adaptive_pooling.hpp>
#include <ebb/nn/detail/resample.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/graph_trace.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

Tensor pool_to(std::string_view op, const Tensor& input, const IntList& size, decltype(average_stretches) pool) {
  check(std::ranges::min(size) > 0, op, "the output size must be positive, got ", size);
  const Tensor batch = as_batch(op, input, size.size());
  for (int64_t axis = 0; axis < size.size(); ++axis) check_shape(op, {batch.size(axis + 2), size[axis]});
  const Stretches stretch_of = [&](int64_t axis, int64_t output) {
    const int64_t extent = batch.size(axis + 2);
    const int64_t first = output * extent / size[axis];
    const int64_t count = ceil_div((output + 1) * extent, size[axis]) - first;
    return Stretch{first, count, count};
  };
  const Tensor result =
      trace_as(op.substr(0, op.size() - 2), {batch}, {}, [&] { return pool(op, batch, size, stretch_of); });
  return input.dim() < batch.dim() ? result.squeeze(0) : result;
}

}  // namespace

Tensor adaptive_avg_pool1d(const Tensor& input, int64_t output_size) {
  return pool_to("adaptive_avg_pool1d", input, as_list(output_size), average_stretches);
}

Tensor adaptive_avg_pool2d(const Tensor& input, Size2d output_size) {
  return pool_to("adaptive_avg_pool2d", input, as_list(output_size), average_stretches);
}

Tensor adaptive_avg_pool3d(const Tensor& input, Size3d output_size) {
  return pool_to("adaptive_avg_pool3d", input, as_list(output_size), average_stretches);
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
