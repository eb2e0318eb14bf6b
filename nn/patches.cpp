#include <ebb/nn/detail/window.hpp>
#include <ebb/nn/padding.hpp>
#include <ebb/nn/patches.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

/// The windows over images of one size.
struct Patches {
  Patches(std::string_view op, Size2d image, Size2d kernel_size, const FoldOptions& options)
      : window(window_of(as_list(kernel_size), options)),
        places(spatial_sizes(windowed_shape(op, window, {1, 1, image.height, image.width}, false))),
        padded(image.height + 2 * options.padding.height, image.width + 2 * options.padding.width) {
    check_shape(op, {kernel_size.height, kernel_size.width, places[0], places[1]});
  }

  int64_t taps() const { return window[0].size * window[1].size; }

  /// In a padded image, for each tap and then each window.
  Tensor positions(Device device) const {
    const auto along = [&](int64_t axis) {
      return arange(window[axis].size).unsqueeze(1) * window[axis].dilation +
             arange(places[axis]) * window[axis].stride;
    };
    const Tensor rows = (along(0) * padded.width).unsqueeze(1).unsqueeze(3).to(device);
    return (rows + along(1).unsqueeze(1).to(device)).flatten();
  }

  Window window;
  Shape places;
  Size2d padded;
};

/// A copy of [..., a, b, c], seen as [batch, `split`...], with those five dimensions in `order`, as [..., `merged`...].
Tensor regrouped(const Tensor& input, Shape split, const Dims& order, const Shape& merged) {
  Shape shape(std::span(input.shape().begin(), input.shape().end() - 3));
  split.insert(0, product(shape));
  for (const int64_t size : merged) shape.push_back(size);
  const Tensor moved = input.reshape(split).permute(order);
  return (moved.is_contiguous() ? moved.clone() : moved.contiguous()).reshape(shape);
}

void check_factor(std::string_view op, const Tensor& input, int64_t factor) {
  check(input.dim() >= 3, op, "expected [..., channels, height, width], got shape ", input.shape());
  check(factor > 0 && factor <= INT32_MAX, op, "the factor must be positive, got ", factor);
}

}  // namespace

Tensor unfold(const Tensor& input, Size2d kernel_size, const FoldOptions& options) {
  constexpr std::string_view kName = "unfold";
  Tensor images = as_batch(kName, input, 2);
  const Patches patches(kName, {images.size(2), images.size(3)}, kernel_size, options);
  const auto [top, left] = options.padding;
  if (top + left > 0) images = pad(images, {left, left, top, top});
  const Tensor result = select_slices(kName, images.flatten(2), 2, patches.positions(input.device()))
                            .reshape({images.size(0), images.size(1) * patches.taps(), product(patches.places)});
  return input.dim() == 3 ? result.squeeze(0) : result;
}

Tensor fold(const Tensor& input, Size2d output_size, Size2d kernel_size, const FoldOptions& options) {
  constexpr std::string_view kName = "fold";
  check_floating_point(kName, input.dtype());
  check(std::min(output_size.height, output_size.width) > 0, kName, "the output size must be positive, got ",
        output_size);
  const Patches patches(kName, output_size, kernel_size, options);
  const int64_t windows = product(patches.places);
  check((input.dim() == 2 || input.dim() == 3) && input.size(-1) == windows && input.size(-2) > 0 &&
            input.size(-2) % patches.taps() == 0,
        kName, "expected [batch, channels × ", patches.taps(), ", ", windows, "] or one such matrix, got shape ",
        input.shape());
  const Shape planes{input.dim() == 3 ? input.size(0) : 1, input.size(-2) / patches.taps(), patches.taps() * windows};
  const auto [height, width] = patches.padded;
  const auto [top, left] = options.padding;
  const Tensor result = scatter_into_zeros({.name = kName, .dim = 2, .trusts_index = true}, input.reshape(planes),
                                           spread(kName, patches.positions(input.device()), 2, planes),
                                           {planes[0], planes[1], height * width}, {0, 1, 2})
                            .unflatten(2, {height, width})
                            .slice(2, top, height - top)
                            .slice(3, left, width - left)
                            .contiguous();
  return input.dim() == 2 ? result.squeeze(0) : result;
}

Tensor pixel_shuffle(const Tensor& input, int64_t upscale_factor) {
  const int64_t r = upscale_factor;
  check_factor("pixel_shuffle", input, r);
  check(input.size(-3) % (r * r) == 0, "pixel_shuffle", "the channels of shape ", input.shape(), " are no multiple of ",
        r * r);
  const int64_t channels = input.size(-3) / (r * r);
  return regrouped(input, {channels, r, r, input.size(-2), input.size(-1)}, {0, 1, 4, 2, 5, 3},
                   {channels, input.size(-2) * r, input.size(-1) * r});
}

Tensor pixel_unshuffle(const Tensor& input, int64_t downscale_factor) {
  const int64_t r = downscale_factor;
  check_factor("pixel_unshuffle", input, r);
  check(input.size(-2) % r == 0 && input.size(-1) % r == 0, "pixel_unshuffle", "the height and width of shape ",
        input.shape(), " are no multiples of ", r);
  const int64_t height = input.size(-2) / r;
  const int64_t width = input.size(-1) / r;
  return regrouped(input, {input.size(-3), height, r, width, r}, {0, 1, 3, 5, 2, 4},
                   {input.size(-3) * r * r, height, width});
}

}  // namespace ebb::nn
