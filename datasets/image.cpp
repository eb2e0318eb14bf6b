#include <ebb/datasets/detail/image_checks.hpp>
#include <ebb/datasets/image.hpp>
#include <ebb/datasets/pictures/picture.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/io/files.hpp>
#include <ebb/tensor/math.hpp>

namespace ebb::datasets {

using namespace detail;

namespace {

/// Where the pixels of the upright picture lie among the stored ones.
struct Walk {
  Walk(const Tensor& pixels, int orientation) : height(pixels.size(0)), width(pixels.size(1)), row_step(width) {
    if (orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8) {
      first += width - 1;
      column_step = -1;
    }
    if (orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) {
      first += (height - 1) * width;
      row_step = -width;
    }
    if (orientation >= 5 && orientation <= 8) {
      std::swap(height, width);
      std::swap(row_step, column_step);
    }
  }

  int64_t height, width;
  int64_t first = 0;
  int64_t row_step;
  int64_t column_step = 1;
};

/// With the weights of ITU-R BT.601, rounded as Pillow does.
template <class T>
T luma(const T* rgb) {
  return static_cast<T>((int64_t{19595} * rgb[0] + int64_t{38470} * rgb[1] + int64_t{7471} * rgb[2] + 0x8000) >> 16);
}

template <class T>
void convert_pixel(const T* from, int64_t own, T* to, int64_t wanted, T opaque) {
  if (wanted >= 3) {
    for (int64_t i = 0; i < 3; ++i) to[i] = from[own >= 3 ? i : 0];
  } else {
    to[0] = own >= 3 ? luma(from) : from[0];
  }
  if (wanted % 2 == 0) to[wanted - 1] = own % 2 == 0 ? from[own - 1] : opaque;
}

/// Turns the picture and converts its channels in one pass.
template <class T>
Tensor arranged(const Picture& picture, int64_t wanted) {
  const int64_t own = picture.pixels.size(2);
  const Walk walk(picture.pixels, picture.orientation);
  if (wanted == own && picture.orientation == 1) return picture.pixels;
  Tensor result = empty({walk.height, walk.width, wanted}, {picture.pixels.dtype(), Device::cpu});
  const T* from = picture.pixels.data<T>().data();
  T* to = result.data<T>().data();
  for (int64_t row = 0; row < walk.height; ++row) {
    for (int64_t column = 0; column < walk.width; ++column, to += wanted) {
      convert_pixel(from + (walk.first + row * walk.row_step + column * walk.column_step) * own, own, to, wanted,
                    static_cast<T>(picture.maximum));
    }
  }
  return result;
}

Tensor scaled(const Tensor& levels, int maximum, DType dtype) {
  if (dtype != DType::u8) {
    const Tensor shares = levels.to(promote_types(dtype, DType::f32));
    return (shares /= maximum).to(dtype);
  }
  if (maximum == 255) return levels;
  const Tensor reals = levels.to(DType::f32);
  return (maximum == 65535 ? reals / 256 : round(reals * 255 / maximum)).to(DType::u8);  // of 16 bits, the upper 8
}

}  // namespace

Tensor load_image(const std::filesystem::path& path, const LoadImageOptions& options) {
  refuse_while_frozen("load_image");
  const std::string context = file_context("load_image", path);
  check_image_options(context, options);
  Picture picture = read_picture(context, path, options.max_pixels);
  if (!options.apply_exif_orientation) picture.orientation = 1;
  const int64_t channels = options.channels ? *options.channels : picture.pixels.size(2);
  const Tensor pixels = (picture.maximum > 255 ? arranged<int32_t> : arranged<uint8_t>)(picture, channels);
  return scaled(pixels.permute({2, 0, 1}), picture.maximum, options.dtype);
}

}  // namespace ebb::datasets
