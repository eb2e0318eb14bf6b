#pragma once

#include <ebb/nn/conv_padding.hpp>
#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For conv1d().
struct Conv1dFuncOptions {
  int64_t stride = 1;
  ConvPadding<int64_t> padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
};

/// Cross-correlates input [batch, in, length], or one such sequence, with weight [out, in / groups, k].
[[nodiscard]] Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                            const Conv1dFuncOptions& options = {});

/// For Conv1d.
struct Conv1dOptions {
  int64_t stride = 1;
  ConvPadding<int64_t> padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  /// `constant` pads with zeros.
  PadMode padding_mode = PadMode::constant;
};

/// conv1d() as a layer, with its parameters.
class Conv1d : public HookedModule {
 public:
  Conv1d(int64_t in_channels, int64_t out_channels, int64_t kernel_size, const Conv1dOptions& options = {});

  [[nodiscard]] Tensor operator()(const Tensor& x) const;

  /// [out, in / groups, k], and [out] or undefined.
  const Tensor& weight;
  const Tensor& bias;

 private:
  Conv1dOptions options_;
};

}  // namespace ebb::nn
