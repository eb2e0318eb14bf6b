#include <cmath>
#include <ebb/datasets/detail/image_checks.hpp>
#include <ebb/datasets/transforms.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/rearranging.hpp>

namespace ebb::datasets {

using namespace detail;

namespace {

/// How much larger the picture is than the crop.
Size2d room_for(std::string_view op, const Tensor& image, Size2d size) {
  const auto [height, width] = image_size(op, image);
  check(size.height > 0 && size.width > 0 && size.height <= height && size.width <= width, op, "cannot take ", size,
        " from a picture of ", Size2d(height, width));
  return {height - size.height, width - size.width};
}

}  // namespace

Tensor crop(const Tensor& image, int64_t top, int64_t left, Size2d size) {
  const Size2d room = room_for("crop", image, size);
  check(top >= 0 && left >= 0 && top <= room.height && left <= room.width, "crop", size, " from ", Size2d(top, left),
        " goes past a picture of shape ", image.shape());
  return image.slice(-2, top, top + size.height).slice(-1, left, left + size.width);
}

Tensor center_crop(const Tensor& image, Size2d size) {
  const auto half = [](int64_t room) { return room / 2 + (room % 4 == 3 ? 1 : 0); };  // halves go to the even number
  const Size2d room = room_for("center_crop", image, size);
  return crop(image, half(room.height), half(room.width), size);
}

Tensor random_crop(const Tensor& image, Size2d size, const RandomCropOptions& options) {
  const Size2d own = image_size("random_crop", image);
  const Size2d padding = options.padding;
  check(std::min(padding.height, padding.width) >= 0 && std::max(padding.height, padding.width) < INT32_MAX,
        "random_crop", "cannot pad by ", padding);
  Tensor padded = image;
  if (padding.height > 0 || padding.width > 0) {
    Shape shape = image.shape();
    shape[-2] += 2 * padding.height;
    shape[-1] += 2 * padding.width;
    padded = zeros(shape, {image.dtype(), image.device()});
    crop(padded, padding.height, padding.width, own) = image;
  }
  const Size2d room = room_for("random_crop", padded, size);
  const auto top = randint(0, room.height + 1, {}).item<int64_t>();
  return crop(padded, top, randint(0, room.width + 1, {}).item<int64_t>(), size);
}

Tensor hflip(const Tensor& image) { return flip(image, -1); }
Tensor vflip(const Tensor& image) { return flip(image, -2); }

Tensor random_hflip(const Tensor& image, double p) {
  check(p >= 0 && p <= 1, "random_hflip", "p must be in [0, 1], got ", p);
  return rand({}).item<double>() < p ? hflip(image) : image;
}

Tensor normalize(const Tensor& image, const std::vector<double>& mean, const std::vector<double>& std) {
  check(image.dim() >= 3, "normalize", "expected [..., channels, height, width], got shape ", image.shape());
  const Tensor values = image.dtype() == DType::u8 ? image / 255 : image;
  check_floating_point("normalize", values.dtype());
  const auto by_channel = [&](const std::vector<double>& numbers) {
    check(numbers.size() == 1 || std::ssize(numbers) == image.size(-3), "normalize", "got ", numbers.size(),
          " numbers for a picture of ", image.size(-3), " channels");
    return tensor(numbers, {values.dtype(), values.device()}).reshape({-1, 1, 1});
  };
  for (const double deviation : std) check(deviation > 0, "normalize", "std must be positive, got ", deviation);
  return (values - by_channel(mean)) / by_channel(std);
}

}  // namespace ebb::datasets
