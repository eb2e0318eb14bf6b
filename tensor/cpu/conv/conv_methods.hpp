#pragma once

// The ways to convolve besides conv.cpp's own. Each calls the Epilogue that it is given. They reorder or skip products,
// which changes what an infinity or a NaN gives, so conv.cpp keeps the cases that they cannot do right.

#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/staging.hpp>

namespace ebb::detail::cpu {

/// The [inputs, outputs] of one tap of a filter in any layout.
inline Block tap_of(const Array& weight, int64_t tap) {
  const int64_t first = tap / weight.shape[3] * weight.strides[2] + tap % weight.shape[3] * weight.strides[3];
  return {Elements(weight) + first, weight.shape[1], weight.shape[0], weight.strides[1], weight.strides[0]};
}

/// A Conv's operands by their roles, whichever of them the pass computes.
struct ConvShapes {
  ConvShapes(const Conv& conv, const Operands& operands);

  Shape input, weight, output;
};

/// 3×3 convolutions with a stride of 1 take 16 products for 2×2 pixels in place of 36, or 36 for 4×4 in place of 144.
/// Those of 1×3 take 4 for two pixels in place of 6.
namespace winograd {
/// The size of a tile of outputs. None where plain products are faster.
std::optional<Size2d> tile_for(const Conv& conv, const ConvShapes& shapes, DType dtype);
/// It is right for any values.
void forward(const Conv& conv, Size2d tile, const Operands& operands, Workspace& workspace);
/// It takes no Epilogue, and is right only if the result is finite.
void weight_gradient(const Conv& conv, Size2d tile, const Operands& operands, Workspace& workspace);
/// For the forward pass of one group.
Packing packing_for(const Array& weight, Size2d tile);
}  // namespace winograd

/// Where groups have one channel or a few, the lanes go across the groups.
namespace depthwise {
bool suits(const Conv& conv, const ConvShapes& shapes);
void forward(const Conv& conv, const Operands& operands, Workspace& workspace);
void input_gradient(const Conv& conv, const Operands& operands, Workspace& workspace);
/// It takes no Epilogue.
void weight_gradient(const Conv& conv, const Operands& operands, Workspace& workspace);

/// The taps of one axis that meet the image, for a window that starts at `start`.
inline Range tap_indices(int64_t start, int64_t size, int64_t dilation, int64_t extent) {
  const int64_t first = start >= 0 ? 0 : ceil_div(-start, dilation);
  const int64_t end = start + (size - 1) * dilation < extent ? size : ceil_div(extent - start, dilation);
  return first < end ? Range{first, end} : Range{0, 0};
}

}  // namespace depthwise

/// Below a max pooling, most of the output's gradient is 0, and the two backward passes can leave that out.
namespace sparse {
bool suits(const Conv& conv, const ConvShapes& shapes, const Operands& operands);
void run(const Conv& conv, const Operands& operands, Workspace& workspace);
}  // namespace sparse

}  // namespace ebb::detail::cpu
