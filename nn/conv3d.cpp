#include <ebb/nn/conv3d.hpp>
#include <ebb/nn/detail/convolution.hpp>
#include <ebb/nn/detail/init.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/core/check.hpp>

namespace ebb::nn {

using namespace detail;

Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Conv3dFuncOptions& options) {
  check(weight.dim() == 5, "conv3d", "expected a weight of [out, in / groups, depth, height, width], got shape ",
        weight.shape());
  return cross_correlate("conv3d", input, weight, bias, window_of(spatial_sizes(weight.shape()), options),
                         options.groups);
}

Conv3d::Conv3d(int64_t in_channels, int64_t out_channels, Size3d kernel_size, const Conv3dOptions& options)
    : weight(add_parameter("weight", initial_filter("Conv3d", in_channels, out_channels,
                                                    window_of(as_list(kernel_size), options), options.groups))),
      bias(add_parameter("bias", options.bias ? default_init({out_channels}, weight[0].numel()) : Tensor())),
      options_{options.stride, options.padding, options.dilation, options.groups} {}

}  // namespace ebb::nn
