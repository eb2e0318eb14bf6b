#include <ebb/nn/conv1d.hpp>
#include <ebb/nn/detail/convolution.hpp>
#include <ebb/nn/detail/init.hpp>

namespace ebb::nn {

using namespace detail;

Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Conv1dFuncOptions& options) {
  return cross_correlate(input, weight, bias, Sliding("conv1d", options));
}

Conv1d::Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, const Conv1dOptions& options)
    : weight(add_parameter(
          "weight", initial_filter(in_channels, out_channels, as_list(kernel_size), Sliding("Conv1d", options)))),
      bias(add_parameter("bias", options.bias ? default_init({out_channels}, weight[0].numel()) : Tensor())),
      options_(options) {}

Tensor Conv1d::operator()(const Tensor& x) const {
  return hooked(cross_correlate, x, weight, bias, Sliding("conv1d", options_));
}

}  // namespace ebb::nn
