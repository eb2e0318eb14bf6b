#pragma once

// The decoders of the picture formats. Each throws an Error that starts with the file's context.

#include <ebb/tensor/tensor.hpp>
#include <filesystem>
#include <span>
#include <string>

namespace ebb::detail {

/// A picture as its file holds it.
struct Picture {
  /// [height, width, channels] of grey, grey and alpha, RGB or RGBA. u8, or i32 if `maximum` needs it.
  Tensor pixels;
  /// The level of full brightness.
  int maximum = 255;
  /// As EXIF numbers it: 1 is upright.
  int orientation = 1;
};

/// A file's bytes, with what every decoder needs.
struct PictureFile {
  /// Throws if a picture of this size is past the limit.
  void check_size(int64_t width, int64_t height) const;
  /// After check_size(), a picture whose pixels are yet to be written.
  Picture allocate(int64_t width, int64_t height, int64_t channels, int maximum = 255) const;

  [[noreturn]] void fail_truncated() const;
  [[noreturn]] void fail_damaged(std::string_view reason) const;

  std::string_view text() const { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

  const std::string& context;
  std::span<const uint8_t> bytes;
  int64_t max_pixels;
};

/// In whichever format the file's first bytes show.
Picture read_picture(const std::string& context, const std::filesystem::path& path, int64_t max_pixels);

Picture decode_bmp(const PictureFile& file);
Picture decode_gif(const PictureFile& file);
Picture decode_jpeg(const PictureFile& file);
Picture decode_png(const PictureFile& file);
Picture decode_pnm(const PictureFile& file);
Picture decode_tiff(const PictureFile& file);
Picture decode_webp(const PictureFile& file);
/// TGA, which has no signature, and BMP without a palette. It refuses what is no picture.
Picture decode_with_stb(const PictureFile& file);

/// Of an EXIF block, with or without its prefix "Exif". It is 1 if the block has none or is damaged.
int exif_orientation(std::span<const uint8_t> block);

/// [height, width, 4] of inks to RGB, without a colour profile.
Tensor rgb_from_cmyk(const Tensor& inks, int maximum);

}  // namespace ebb::detail
