#pragma once

// What the convolutions share.

#include <ebb/nn/detail/window.hpp>
#include <ebb/nn/padding.hpp>

namespace ebb::detail {

/// The options of a convolution of any rank.
struct Sliding {
  Sliding(std::string_view name, const auto& options)
      : op(name),
        stride(as_list(options.stride)),
        padding(as_list(options.padding)),
        dilation(as_list(options.dilation)),
        groups(options.groups) {
    if constexpr (requires { options.padding.is_same; }) is_same = options.padding.is_same;
    if constexpr (requires { options.padding_mode; }) mode = options.padding_mode;
    if constexpr (requires { options.output_padding; }) output_padding = as_list(options.output_padding);
  }

  int64_t rank() const { return stride.size(); }
  /// Checked. Under "same", it has the smaller of the two paddings.
  Window window_for(const IntList& size) const;

  std::string_view op;
  IntList stride, padding, dilation, output_padding{};
  int64_t groups;
  bool is_same = false;
  nn::PadMode mode = nn::PadMode::constant;
};

/// A checked forward pass over a batch, or one sample, and the same for the transpose.
Tensor cross_correlate(const Tensor& input, const Tensor& weight, const Tensor& bias, const Sliding& sliding);
Tensor cross_correlate_transposed(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                  const Sliding& sliding);

/// A layer's first weight, [out, in / groups, size...].
Tensor initial_filter(int64_t in_channels, int64_t out_channels, const IntList& size, const Sliding& sliding);

}  // namespace ebb::detail
