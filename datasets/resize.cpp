#include <algorithm>
#include <cmath>
#include <ebb/datasets/detail/image_checks.hpp>
#include <ebb/datasets/transforms.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/math.hpp>

namespace ebb::datasets {

using namespace detail;

namespace {

double triangle(double x) { return std::max(1 - x, 0.0); }

/// Keys's cubic, with a = -1/2.
double cubic(double x) {
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/// Resamples the rows of [planes, rows, columns]. The filter widens by as much as they shrink.
Tensor resample_rows(const Tensor& given, int64_t count, Interpolation interpolation) {
  const int64_t rows = given.size(1);
  const int64_t columns = given.size(2);
  if (rows == count) return given;
  const Tensor source = given.contiguous();
  const Tensor result = zeros({source.size(0), count, columns}, {source.dtype()});
  const bool is_cubic = interpolation == Interpolation::bicubic;
  const double scale = static_cast<double>(rows) / static_cast<double>(count);
  const double width = std::max(scale, 1.0);
  const double reach = width * (is_cubic ? 2 : 1);
  visit_float(source.dtype(), [&]<class T>(T) {
    const T* from = source.data<T>().data();
    T* to = result.data<T>().data();
    for (int64_t row = 0; row < count; ++row) {
      const double centre = (static_cast<double>(row) + 0.5) * scale;
      const auto weight = [&](int64_t at) {
        return (is_cubic ? cubic : triangle)(std::abs(static_cast<double>(at) + 0.5 - centre) / width);
      };
      const int64_t first = std::max<int64_t>(std::llround(centre - reach), 0);
      const int64_t end = std::min<int64_t>(std::llround(centre + reach), rows);
      double total = 0;
      for (int64_t at = first; at < end; ++at) total += weight(at);
      for (int64_t plane = 0; plane < source.size(0); ++plane) {
        T* sums = to + (plane * count + row) * columns;
        for (int64_t at = first; at < end; ++at) {
          const auto share = static_cast<T>(weight(at) / total);
          const T* terms = from + (plane * rows + at) * columns;
          std::transform(sums, sums + columns, terms, sums, [share](T sum, T term) { return sum + share * term; });
        }
      }
    }
  });
  return result;
}

}  // namespace

Tensor resize(const Tensor& image, Size2d size, const ResizeOptions& options) {
  const auto [height, width] = image_size("resize", image);
  check(std::min({height, width, size.height, size.width}) > 0, "resize", "cannot take shape ", image.shape(), " to ",
        size);
  check(image.dtype() == DType::u8 || is_floating_point(image.dtype()), "resize",
        "expected u8 or floating-point values, got ", image.dtype());
  check(image.device() == Device::cpu && !image.requires_grad(), "resize",
        "expected a CPU tensor that needs no gradient; for others, use nn::interpolate");
  Tensor planes = image.reshape({image.numel() / (height * width), height, width}).contiguous();
  planes = planes.to(promote_types(image.dtype(), DType::f32));
  planes = resample_rows(planes, size.height, options.interpolation).transpose(1, 2);
  planes = resample_rows(planes, size.width, options.interpolation).transpose(1, 2);
  if (image.dtype() == DType::u8) planes = round(clamp(planes, 0, 255));
  Shape shape = image.shape();
  shape[-2] = size.height;
  shape[-1] = size.width;
  return planes.to(image.dtype()).contiguous().reshape(shape);
}

Tensor resize_shorter_side(const Tensor& image, int64_t length, const ResizeOptions& options) {
  const auto [height, width] = image_size("resize_shorter_side", image);
  const int64_t shorter = std::max<int64_t>(std::min(height, width), 1);
  return resize(image, {length * height / shorter, length * width / shorter}, options);
}

}  // namespace ebb::datasets
