// Convolution by its definition, with a thread to each result: slow, but deterministic and without cuDNN's limits.

#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>

namespace ebb::detail::cuda {
namespace {

using Index4 = std::array<int64_t, 4>;

/// Images or a filter, channels-last.
struct Dense4d {
  static Dense4d of(const Array& array) {
    return {Elements::of(&array), {array.shape[0], array.shape[1], array.shape[2], array.shape[3]}};
  }

  constexpr int64_t count() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
  __device__ double operator()(int64_t n, int64_t c, int64_t y, int64_t x) const {
    return elements.load<double>(((n * sizes[2] + y) * sizes[3] + x) * sizes[1] + c);
  }
  __device__ Index4 index_of(int64_t offset) const {
    const int64_t pixel = offset / sizes[1];
    return {pixel / sizes[3] / sizes[2], offset % sizes[1], pixel / sizes[3] % sizes[2], pixel % sizes[3]};
  }

  Elements elements;
  Index4 sizes;
};

struct DirectConv {
  /// The input that output (row, column) sees through tap (r, s), which is 0 in the padding.
  __device__ double seen(int64_t n, int64_t c, int64_t row, int64_t column, int64_t r, int64_t s) const {
    const int64_t y = row * window.stride.height - window.padding.height + r * window.dilation.height;
    const int64_t x = column * window.stride.width - window.padding.width + s * window.dilation.width;
    return y >= 0 && y < input.sizes[2] && x >= 0 && x < input.sizes[3] ? input(n, c, y, x) : 0;
  }
  __device__ int64_t first_channel_of(int64_t filter) const { return filter / filters_per_group * weight.sizes[1]; }

  __device__ double output_at(const Index4& index) const {
    const auto [n, k, row, column] = index;
    double sum = 0;
    for (int64_t r = 0; r < weight.sizes[2]; ++r) {
      for (int64_t s = 0; s < weight.sizes[3]; ++s) {
        for (int64_t c = 0; c < weight.sizes[1]; ++c) {
          sum += seen(n, first_channel_of(k) + c, row, column, r, s) * weight(k, c, r, s);
        }
      }
    }
    return sum;
  }

  __device__ double input_at(const Index4& index) const {
    const auto [n, c, y, x] = index;
    const int64_t first_filter = c / weight.sizes[1] * filters_per_group;
    const auto is_start = [](int64_t start, int64_t stride, int64_t places) {
      return start >= 0 && start % stride == 0 && start / stride < places;
    };
    double sum = 0;
    for (int64_t r = 0; r < weight.sizes[2]; ++r) {
      for (int64_t s = 0; s < weight.sizes[3]; ++s) {
        const int64_t top = y + window.padding.height - r * window.dilation.height;
        const int64_t left = x + window.padding.width - s * window.dilation.width;
        if (!is_start(top, window.stride.height, output.sizes[2])) continue;
        if (!is_start(left, window.stride.width, output.sizes[3])) continue;
        for (int64_t k = first_filter; k < first_filter + filters_per_group; ++k) {
          sum += output(n, k, top / window.stride.height, left / window.stride.width) *
                 weight(k, c % weight.sizes[1], r, s);
        }
      }
    }
    return sum;
  }

  __device__ double weight_at(const Index4& index) const {
    const auto [k, c, r, s] = index;
    double sum = 0;
    for (int64_t n = 0; n < output.sizes[0]; ++n) {
      for (int64_t row = 0; row < output.sizes[2]; ++row) {
        for (int64_t column = 0; column < output.sizes[3]; ++column) {
          sum += seen(n, first_channel_of(k) + c, row, column, r, s) * output(n, k, row, column);
        }
      }
    }
    return sum;
  }

  __device__ double result_at(const Index4& index) const {
    if (pass == ConvPass::forward) return output_at(index);
    return pass == ConvPass::input_grad ? input_at(index) : weight_at(index);
  }

  ConvPass pass;
  Window2d window;
  int64_t filters_per_group;
  Dense4d input, weight, output, result;
};

EBB_KERNEL direct_conv(const __grid_constant__ DirectConv conv) {
  for_each_position(conv.result.count(), [&](int64_t offset) {
    conv.result.elements.store(offset, conv.result_at(conv.result.index_of(offset)));
  });
}

}  // namespace

void convolve_directly(const Conv& conv, const ConvRoles<Array>& arrays) {
  const DirectConv task{.pass = conv.pass,
                        .window = conv.window.planar(),
                        .filters_per_group = arrays.weight.shape[0] / conv.groups,
                        .input = Dense4d::of(arrays.input),
                        .weight = Dense4d::of(arrays.weight),
                        .output = Dense4d::of(arrays.output),
                        .result = Dense4d::of(arrays.*ConvRoles<Array>::written_by(conv.pass))};
  launch("direct_conv", direct_conv, grid_for(task.result.count()), task);
}

}  // namespace ebb::detail::cuda
