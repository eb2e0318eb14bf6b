#pragma once

// Transforms of pictures [..., channels, height, width], after torchvision's. A random one draws once for a call, so
// give it samples through Dataset::map(), not batches.

#include <ebb/tensor/tensor.hpp>

namespace ebb::datasets {

/// A view of `size` from (top, left), which must lie within the picture.
[[nodiscard]] Tensor crop(const Tensor& image, int64_t top, int64_t left, Size2d size);
/// The same from the middle.
[[nodiscard]] Tensor center_crop(const Tensor& image, Size2d size);

/// For random_crop().
struct RandomCropOptions {
  /// Zeros on every side, before the crop.
  Size2d padding = 0;
};

/// A crop from a random place.
[[nodiscard]] Tensor random_crop(const Tensor& image, Size2d size, const RandomCropOptions& options = {});

/// Mirrors left and right, or top and bottom. The random one does so with probability p.
[[nodiscard]] Tensor hflip(const Tensor& image);
[[nodiscard]] Tensor vflip(const Tensor& image);
[[nodiscard]] Tensor random_hflip(const Tensor& image, double p = 0.5);

/// The filter of resize().
enum class Interpolation : uint8_t { bilinear, bicubic };

/// For resize() and resize_shorter_side().
struct ResizeOptions {
  Interpolation interpolation = Interpolation::bilinear;
};

/// With antialiasing, as Pillow and torchvision do it. It takes u8 or floating-point values on the CPU, and gives no
/// gradient: for that there is nn::interpolate.
[[nodiscard]] Tensor resize(const Tensor& image, Size2d size, const ResizeOptions& options = {});
/// Keeps the proportions.
[[nodiscard]] Tensor resize_shorter_side(const Tensor& image, int64_t length, const ResizeOptions& options = {});

/// (image - mean) / std, with one number for each channel or one for all. u8 is first taken to f32 in [0, 1].
[[nodiscard]] Tensor normalize(const Tensor& image, const std::vector<double>& mean, const std::vector<double>& std);

}  // namespace ebb::datasets
