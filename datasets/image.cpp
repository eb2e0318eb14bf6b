#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

#include <algorithm>
#include <cstring>
#include <ebb/datasets/image.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/files.hpp>
#include <ebb/tensor/detail/observer.hpp>
#include <ebb/tensor/math.hpp>

namespace ebb::datasets {

using namespace detail;

namespace {

/// A file for stb_image, which makes up the missing pixels of some formats and does not say so.
struct Source {
  std::string_view rest;
  bool ended_early = false;

  static int read(void* source, char* bytes, int wanted) {
    constexpr int kReadAhead = 128;  // stb_image asks for this much whether or not it needs it
    Source& self = *static_cast<Source*>(source);
    const auto got = static_cast<int>(self.rest.copy(bytes, static_cast<size_t>(wanted)));
    self.ended_early |= wanted == kReadAhead ? got == 0 : got < wanted;
    skip(source, got);
    return got;
  }
  static void skip(void* source, int bytes) {
    std::string_view& rest = static_cast<Source*>(source)->rest;
    rest.remove_prefix(std::min(static_cast<size_t>(bytes), rest.size()));
  }
  static int at_end(void* source) { return static_cast<Source*>(source)->rest.empty() ? 1 : 0; }
};

bool has_16_bits(const std::string& bytes) {
  return stbi_is_16_bit_from_memory(reinterpret_cast<const stbi_uc*>(bytes.data()), static_cast<int>(bytes.size())) !=
         0;
}

void check_header(const std::string& context, const std::string& bytes, int64_t max_pixels) {
  constexpr int64_t kMostPixelsInAByte = 1032 * int64_t{8};  // deflate at its best, on one bit each
  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const auto size = static_cast<int>(bytes.size());
  int width = 0;
  int height = 0;
  check(
      stbi_info_from_memory(data, size, &width, &height, nullptr) != 0, context,
      "not a picture in a known format, or one with a damaged header; Ebb reads PNG, JPEG, BMP, GIF, TGA, PGM and PPM");
  const int64_t pixels = std::abs(int64_t{width} * height);
  check(pixels > 0 && pixels <= max_pixels, context, "the picture must have 1 to max_pixels, ", max_pixels,
        ", but has ", pixels);
  check(pixels <= size * kMostPixelsInAByte, context, "the file is truncated: it cannot hold ", pixels, " pixels");
  // stb_image overruns its buffer on these.
  check(!has_16_bits(bytes) || bytes[0] != 'P', context, "save a 16-bit picture as PNG");
}

Tensor as_pixels(const std::string& context, const Tensor& image) {
  const Tensor planes = (image.dim() == 2 ? image.unsqueeze(0) : image).detach().to(Device::cpu);
  check(planes.dim() == 3 && planes.size(0) <= 4 && planes.numel() > 0, context,
        "expected [1 to 4 channels, height, width], got shape ", image.shape());
  check(planes.numel() < (1 << 28) && std::max(planes.size(1), planes.size(2)) <= 0xffff, context,
        "a picture of shape ", image.shape(), " is too large to write");
  const bool is_real = is_floating_point(planes.dtype());
  check(is_real || planes.dtype() == DType::u8, context, "expected u8 or floating-point values, got ", planes.dtype());
  const Tensor bytes = is_real ? round(clamp(planes.to(DType::f32), 0, 1) * 255).to(DType::u8) : planes;
  return bytes.permute({1, 2, 0}).contiguous();
}

std::string encode(const std::string& context, const Tensor& image, const std::string& given_format, int quality) {
  const Tensor pixels = as_pixels(context, image);
  const auto height = static_cast<int>(pixels.size(0));
  const auto width = static_cast<int>(pixels.size(1));
  const auto channels = static_cast<int>(pixels.size(2));
  const void* data = pixels.data_ptr();
  const std::string format = ascii_lower(given_format.substr(given_format.starts_with('.') ? 1 : 0));
  std::string bytes;
  const auto append = [](void* to, void* from, int size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(from), static_cast<size_t>(size));
  };
  int succeeded = 0;
  if (format == "png") {
    succeeded = stbi_write_png_to_func(append, &bytes, width, height, channels, data, 0);
  } else if (format == "jpg" || format == "jpeg") {
    check(quality >= 1 && quality <= 100, context, "the quality must be 1 to 100, got ", quality);
    check(channels % 2 == 1, context, "JPEG has no alpha channel");
    succeeded = stbi_write_jpg_to_func(append, &bytes, width, height, channels, data, quality);
  } else {
    check(format == "bmp" || format == "tga", context, "the format must be png, jpg, bmp or tga, got \"", format, "\"");
    check(format == "tga" || channels != 2, context, "BMP has no grey with alpha");
    succeeded = (format == "bmp" ? stbi_write_bmp_to_func : stbi_write_tga_to_func)(append, &bytes, width, height,
                                                                                    channels, data);
  }
  check(succeeded != 0, context, "there is no memory to encode the picture");
  return bytes;
}

}  // namespace

Tensor load_image(const std::filesystem::path& path, const LoadImageOptions& options) {
  refuse_while_recording("load_image");
  const std::string context = file_context("load_image", path);
  const int wanted = options.channels.value_or(0);
  check(!options.channels || (wanted >= 1 && wanted <= 4), context, "channels must be 1 to 4, got ", wanted);
  check(options.dtype == DType::u8 || is_floating_point(options.dtype), context,
        "the dtype must be u8 or floating-point, got ", options.dtype);
  const std::string bytes = read_whole_file(context, path, std::numeric_limits<int>::max());
  check_header(context, bytes, options.max_pixels);
  const bool keeps_16_bits = has_16_bits(bytes) && options.dtype != DType::u8;

  Source source{bytes};
  const stbi_io_callbacks callbacks{Source::read, Source::skip, Source::at_end};
  int width = 0;
  int height = 0;
  int own = 0;
  const std::unique_ptr<void, void (*)(void*)> decoded(
      keeps_16_bits
          ? static_cast<void*>(stbi_load_16_from_callbacks(&callbacks, &source, &width, &height, &own, wanted))
          : stbi_load_from_callbacks(&callbacks, &source, &width, &height, &own, wanted),
      stbi_image_free);
  check(!source.ended_early, context, "the file is truncated");
  if (!decoded)
    fail(context, "the picture is damaged (", stbi_failure_reason() != nullptr ? stbi_failure_reason() : "", ")");

  const Tensor pixels =
      empty({height, width, options.channels.value_or(own)}, {keeps_16_bits ? DType::i32 : DType::u8});
  if (keeps_16_bits) {
    std::copy_n(static_cast<const uint16_t*>(decoded.get()), pixels.numel(), pixels.data<int32_t>().begin());
  } else {
    std::memcpy(pixels.data_ptr(), decoded.get(), static_cast<size_t>(pixels.numel()));
  }
  Tensor planes = pixels.permute({2, 0, 1});
  if (options.dtype == DType::u8) return planes;
  const Tensor levels = planes.to(promote_types(options.dtype, DType::f32));
  return (levels /= keeps_16_bits ? 65535 : 255).to(options.dtype);
}

std::string encode_image(const Tensor& image, const std::string& format, const SaveImageOptions& options) {
  return encode("encode_image", image, format, options.quality);
}

void save_image(const std::filesystem::path& path, const Tensor& image, const SaveImageOptions& options) {
  const std::string context = file_context("save_image", path);
  write_whole_file(context, path, encode(context, image, path.extension().string(), options.quality));
}

}  // namespace ebb::datasets
