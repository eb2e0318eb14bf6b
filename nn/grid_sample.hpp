#pragma once

// Reading an image or a volume at given points. A point is (x, y) or (x, y, z), each from -1 to 1 across the input.

#include <ebb/tensor/tensor.hpp>

namespace ebb::nn {

/// For volumes, `bilinear` is trilinear, and there is no `bicubic`.
enum class GridSampleMode : uint8_t { bilinear, nearest, bicubic };
/// What lies outside the input.
enum class GridSamplePadding : uint8_t { zeros, border, reflection };

/// For grid_sample().
struct GridSampleOptions {
  GridSampleMode mode = GridSampleMode::bilinear;
  GridSamplePadding padding_mode = GridSamplePadding::zeros;
  /// Whether -1 and 1 are the centres of the corner pixels, and not their outer edges.
  bool align_corners = false;
};

/// From input [batch, channels, height, width] and grid [batch, h, w, 2] to [batch, channels, h, w]. For a volume, the
/// grid is [batch, d, h, w, 3].
[[nodiscard]] Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options = {});

/// For affine_grid().
struct AffineGridOptions {
  bool align_corners = false;
};

/// The grid of the affine maps theta [batch, 2, 3] or [batch, 3, 4], for a result of shape `size`.
[[nodiscard]] Tensor affine_grid(const Tensor& theta, const Shape& size, const AffineGridOptions& options = {});

}  // namespace ebb::nn
