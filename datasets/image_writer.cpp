#include <stb/stb_image_write.h>

#include <algorithm>
#include <ebb/datasets/image.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/io/atomic_file.hpp>
#include <ebb/tensor/math.hpp>

namespace ebb::datasets {

using namespace detail;

namespace {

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

std::string encode_image(const Tensor& image, const std::string& format, const SaveImageOptions& options) {
  return encode("encode_image", image, format, options.quality);
}

void save_image(const std::filesystem::path& path, const Tensor& image, const SaveImageOptions& options) {
  const std::string context = file_context("save_image", path);
  write_whole_file(context, path, encode(context, image, path.extension().string(), options.quality));
}

}  // namespace ebb::datasets
