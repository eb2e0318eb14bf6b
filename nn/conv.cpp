#include <ebb/nn/conv.hpp>
#include <ebb/nn/detail/convolution.hpp>
#include <ebb/nn/detail/init.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/core/check.hpp>

namespace ebb::nn {

using namespace detail;

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Conv2dFuncOptions& options) {
  check(weight.dim() == 4, "conv2d", "expected a weight of [out, in / groups, height, width], got shape ",
        weight.shape());
  return cross_correlate("conv2d", input, weight, bias, window_of(spatial_sizes(weight.shape()), options),
                         options.groups);
}

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size, const Conv2dOptions& options)
    : weight(add_parameter("weight", initial_filter("Conv2d", in_channels, out_channels,
                                                    window_of(as_list(kernel_size), options), options.groups))),
      bias(add_parameter("bias", options.bias ? default_init({out_channels}, weight[0].numel()) : Tensor())),
      options_{options.stride, options.padding, options.dilation, options.groups} {}

}  // namespace ebb::nn
