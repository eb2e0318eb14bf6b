#include <ebb/nn/conv_transpose.hpp>
#include <ebb/nn/detail/convolution.hpp>
#include <ebb/nn/detail/init.hpp>

namespace ebb::nn {

using namespace detail;

Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose1dFuncOptions& options) {
  return cross_correlate_transposed(input, weight, bias, Sliding("conv_transpose1d", options));
}

Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose2dFuncOptions& options) {
  return cross_correlate_transposed(input, weight, bias, Sliding("conv_transpose2d", options));
}

Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const ConvTranspose3dFuncOptions& options) {
  return cross_correlate_transposed(input, weight, bias, Sliding("conv_transpose3d", options));
}

ConvTranspose::ConvTranspose(int64_t in_channels, int64_t out_channels, const IntList& kernel_size, bool has_bias,
                             const Sliding& sliding)
    // The weight is that of the convolution the other way.
    : weight(add_parameter("weight", initial_filter(out_channels, in_channels, kernel_size, sliding))),
      bias(add_parameter("bias", has_bias ? default_init({out_channels}, weight[0].numel()) : Tensor())),
      sliding_(std::make_shared<Sliding>(sliding)) {}

Tensor ConvTranspose::operator()(const Tensor& x) const {
  return hooked(cross_correlate_transposed, x, weight, bias, *sliding_);
}

ConvTranspose1d::ConvTranspose1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size,
                                 const ConvTranspose1dOptions& options)
    : ConvTranspose(in_channels, out_channels, as_list(kernel_size), options.bias,
                    Sliding("ConvTranspose1d", options)) {}

ConvTranspose2d::ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
                                 const ConvTranspose2dOptions& options)
    : ConvTranspose(in_channels, out_channels, as_list(kernel_size), options.bias,
                    Sliding("ConvTranspose2d", options)) {}

ConvTranspose3d::ConvTranspose3d(int64_t in_channels, int64_t out_channels, Size3d kernel_size,
                                 const ConvTranspose3dOptions& options)
    : ConvTranspose(in_channels, out_channels, as_list(kernel_size), options.bias,
                    Sliding("ConvTranspose3d", options)) {}

}  // namespace ebb::nn
