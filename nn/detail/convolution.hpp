#pragma once

// What the convolutions share.

#include <ebb/tensor/primitives/primitives.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

/// A checked forward pass over a batch, or one sample. The window has the size of the weight.
Tensor cross_correlate(std::string_view op, const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Window& window, int64_t groups);

/// A layer's first weight, [out, in / groups, the window's size...].
Tensor initial_filter(std::string_view op, int64_t in_channels, int64_t out_channels, const Window& window,
                      int64_t groups);

}  // namespace ebb::detail
