#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For conv_transpose2d().
struct ConvTranspose2dFuncOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  /// Extra rows and columns at the end, fewer than the stride or the dilation.
  Size2d output_padding = 0;
  int64_t groups = 1;
  Size2d dilation = 1;
};

/// The transpose of conv2d, with weight [in, out / groups, kh, kw]. The result lies channels-last in memory.
[[nodiscard]] Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                                      const ConvTranspose2dFuncOptions& options = {});

/// For ConvTranspose2d.
struct ConvTranspose2dOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Size2d dilation = 1;
};

/// conv_transpose2d() as a layer, with its parameters.
class ConvTranspose2d : public Module {
 public:
  ConvTranspose2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size,
                  const ConvTranspose2dOptions& options = {});

  [[nodiscard]] Tensor operator()(const Tensor& x) const { return conv_transpose2d(x, weight, bias, options_); }

  /// [in, out / groups, kh, kw], and [out] or undefined.
  const Tensor& weight;
  const Tensor& bias;

 private:
  ConvTranspose2dFuncOptions options_;
};

}  // namespace ebb::nn
