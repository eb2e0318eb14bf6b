#include <ebb/nn/conv1d.hpp>
#include <ebb/nn/detail/convolution.hpp>
#include <ebb/nn/detail/init.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/core/check.hpp>

namespace ebb::nn {

using namespace detail;

Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Conv1dFuncOptions& options) {
  check(weight.dim() == 3, "conv1d", "expected a weight of [out, in / groups, size], got shape ", weight.shape());
  return cross_correlate("conv1d", input, weight, bias, window_of({weight.size(2)}, options), options.groups);
}

Conv1d::Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, const Conv1dOptions& options)
    : weight(add_parameter("weight", initial_filter("Conv1d", in_channels, out_channels,
                                                    window_of({kernel_size}, options), options.groups))),
      bias(add_parameter("bias", options.bias ? default_init({out_channels}, weight[0].numel()) : Tensor())),
      options_{options.stride, options.padding, options.dilation, options.groups} {}

}  // namespace ebb::nn
