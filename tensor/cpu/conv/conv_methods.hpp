#pragma once

// The ways to convolve besides conv.cpp's own. Each calls the Epilogue that it is given. They reorder or skip products,
// which changes what an infinity or a NaN gives, so conv.cpp keeps the cases that they cannot do right.

#include <ebb/tensor/cpu/kernels.hpp>

namespace ebb::detail::cpu {

/// A Conv's operands by their roles, whichever of them the pass computes.
struct ConvShapes {
  ConvShapes(const Conv& conv, const Operands& operands);

  Shape input, weight, output;
};

/// 3×3 convolutions with a stride of 1 take 16 products for four pixels, in place of 36.
namespace winograd {
bool suits(const Conv& conv, const ConvShapes& shapes);
/// A weight's gradient takes no Epilogue, and is right only if it is finite. The other passes are right for any values.
void run(const Conv& conv, const Operands& operands, Workspace& workspace);
/// For the forward pass.
Packing packing_for(const Array& weight);
}  // namespace winograd

/// Where groups have one channel or a few, the lanes go across the groups.
namespace depthwise {
bool suits(const Conv& conv, const ConvShapes& shapes);
void run(const Conv& conv, const Operands& operands, Workspace& workspace);
/// What run() does for that pass.
void forward(const Conv& conv, const Operands& operands, Workspace& workspace);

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
