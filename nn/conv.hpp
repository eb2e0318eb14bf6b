#pragma once

#include <ebb/nn/conv_padding.hpp>
#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For conv2d().
struct Conv2dFuncOptions {
  Size2d stride = 1;
  ConvPadding<Size2d> padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
};

/// Cross-correlates input [batch, in, height, width], or one such image, with weight [out, in / groups, kh, kw].
/// The bias [out] may be undefined. The result lies channels-last in memory.
[[nodiscard]] Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                            const Conv2dFuncOptions& options = {});

/// For Conv2d.
struct Conv2dOptions {
  Size2d stride = 1;
  ConvPadding<Size2d> padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  /// `constant` pads with zeros.
  PadMode padding_mode = PadMode::constant;
};

/// conv2d() as a layer, with its parameters.
class Conv2d : public HookedModule {
 public:
  Conv2d(int64_t in_channels, int64_t out_channels, Size2d kernel_size, const Conv2dOptions& options = {});

  [[nodiscard]] Tensor operator()(const Tensor& x) const;

  /// [out, in / groups, kh, kw], and [out] or undefined.
  const Tensor& weight;
  const Tensor& bias;

 private:
  Conv2dOptions options_;
};

}  // namespace ebb::nn
