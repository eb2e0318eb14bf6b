#include <ebb/nn/conv3d.hpp>
#include <ebb/nn/detail/convolution.hpp>
#include <ebb/nn/detail/init.hpp>

namespace ebb::nn {

using namespace detail;

Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Conv3dFuncOptions& options) {
  return cross_correlate(input, weight, bias, Sliding("conv3d", options));
}

Conv3d::Conv3d(int64_t in_channels, int64_t out_channels, Size3d kernel_size, const Conv3dOptions& options)
    : weight(add_parameter(
          "weight", initial_filter(in_channels, out_channels, as_list(kernel_size), Sliding("Conv3d", options)))),
      bias(add_parameter("bias", options.bias ? default_init({out_channels}, weight[0].numel()) : Tensor())),
      options_(options) {}

Tensor Conv3d::operator()(const Tensor& x) const {
  return hooked(cross_correlate, x, weight, bias, Sliding("conv3d", options_));
}

}  // namespace ebb::nn
