#pragma once

#include <ebb/nn/conv_padding.hpp>
#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For conv3d().
struct Conv3dFuncOptions {
  Size3d stride = 1;
  ConvPadding<Size3d> padding = 0;
  Size3d dilation = 1;
  int64_t groups = 1;
};

/// Cross-correlates input [batch, in, depth, height, width], or one such volume, with weight [out, in / groups, kd, kh,
/// kw]. It runs as a 2-D convolution over a copy of the input that is kd times as large.
[[nodiscard]] Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                            const Conv3dFuncOptions& options = {});

/// For Conv3d.
struct Conv3dOptions {
  Size3d stride = 1;
  ConvPadding<Size3d> padding = 0;
  Size3d dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  /// `constant` pads with zeros.
  PadMode padding_mode = PadMode::constant;
};

/// conv3d() as a layer, with its parameters.
class Conv3d : public HookedModule {
 public:
  Conv3d(int64_t in_channels, int64_t out_channels, Size3d kernel_size, const Conv3dOptions& options = {});

  [[nodiscard]] Tensor operator()(const Tensor& x) const;

  /// [out, in / groups, kd, kh, kw], and [out] or undefined.
  const Tensor& weight;
  const Tensor& bias;

 private:
  Conv3dOptions options_;
};

}  // namespace ebb::nn
