#pragma once

#include <ebb/tensor/tensor.hpp>
#include <filesystem>
#include <string>

namespace ebb::datasets {

/// For load_image().
struct LoadImageOptions {
  /// 1 for grey, 2 for grey and alpha, 3 for RGB and 4 for RGBA. By default the file's own; a palette gives RGB or
  /// RGBA.
  std::optional<int> channels{};
  /// u8, or a floating-point dtype for values in [0, 1]. Only the latter keep all of a 16-bit picture.
  DType dtype = DType::u8;
  /// A larger picture is refused before it is decoded.
  int64_t max_pixels = int64_t{1} << 27;
  /// Turns the picture upright, as viewers show it. False gives the pixels as they are stored.
  bool apply_exif_orientation = true;
};

/// Reads JPEG, PNG, WebP, TIFF, GIF, BMP, TGA, PBM, PGM or PPM as [channels, height, width], whatever the file is
/// called. Of several frames or pages, it reads the first.
[[nodiscard]] Tensor load_image(const std::filesystem::path& path, const LoadImageOptions& options = {});

/// For save_image() and encode_image().
struct SaveImageOptions {
  /// Of a JPEG, from 1 to 100.
  int quality = 90;
};

/// Writes [1 to 4 channels, height, width] or [height, width] with 8 bits to a channel, in the format that the name
/// ends in: png, jpg, jpeg, bmp or tga. Floating-point values are clamped to [0, 1].
void save_image(const std::filesystem::path& path, const Tensor& image, const SaveImageOptions& options = {});
/// The bytes of such a file.
std::string encode_image(const Tensor& image, const std::string& format, const SaveImageOptions& options = {});

}  // namespace ebb::datasets
