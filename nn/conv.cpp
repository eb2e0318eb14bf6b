#include <ebb/nn/conv.hpp>
#include <ebb/nn/detail/convolution.hpp>
#include <ebb/nn/detail/init.hpp>

namespace ebb::nn {

using namespace detail;

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Conv2dFuncOptions& options) {
  return cross_correlate(input, weight, bias, Sliding("conv2d", options));
}

Conv2d::Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size, const Conv2dOptions& options)
    : weight(add_parameter(
          "weight", initial_filter(in_channels, out_channels, as_list(kernel_size), Sliding("Conv2d", options)))),
      bias(add_parameter("bias", options.bias ? default_init({out_channels}, weight[0].numel()) : Tensor())),
      options_(options) {}

Tensor Conv2d::operator()(const Tensor& x) const {
  return hooked(cross_correlate, x, weight, bias, Sliding("conv2d", options_));
}

}  // namespace ebb::nn
