#include <ebb/nn/detail/window.hpp>
#include <ebb/nn/pooling.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/primitives/primitives.hpp>
#include <limits>

namespace ebb::nn {

using namespace detail;

namespace {

/// Only a dilation wider than the image lets a window step over all of it.
bool misses_image(int64_t extent, int64_t places, int64_t stride, int64_t padding, int64_t dilation) {
  for (int64_t start = -padding; start < std::min<int64_t>(places * stride - padding, 0); start += stride) {
    if (start + round_up(-start, dilation) >= extent) return true;
  }
  return false;
}

Tensor maxima_of(std::string_view op, const Tensor& input, Size2d kernel_size, const MaxPool2dOptions& options) {
  const Tensor images = in_order(as_image_batch(op, input), image_order());
  const Window window = pooling_window(op, kernel_size, options.stride, options.padding, options.dilation);
  const Size2d places = window_places(op, window, images.shape(), options.ceil_mode);
  const auto& [size, stride, padding, dilation] = window;
  check(!misses_image(images.size(2), places.height, stride.height, padding.height, dilation.height) &&
            !misses_image(images.size(3), places.width, stride.width, padding.width, dilation.width),
        op, "with dilation ", dilation, ", a window sees only padding around images of shape ", input.shape());
  check(images.size(2) * images.size(3) <= std::numeric_limits<int32_t>::max(), op, "the images of shape ",
        input.shape(), " have 2^31 pixels or more");

  const Shape shape{images.size(0), images.size(1), places.height, places.width};
  const Tensor maxima = noted_as_reordered(allocate(shape, image_order(), images.dtype(), images.device()));
  const Tensor positions =
      is_recorded({images}) ? allocate(shape, image_order(), DType::i32, images.device()) : Tensor();
  dispatch(MaxPool{window}, {images}, {maxima, positions});
  return input.dim() == 3 ? maxima.squeeze(0) : maxima;
}

}  // namespace

Tensor max_pool2d(const Tensor& input, Size2d kernel_size, const MaxPool2dOptions& options) {
  return maxima_of("max_pool2d", input, kernel_size, options);
}

Tensor max_pool1d(const Tensor& input, int64_t kernel_size, const MaxPool1dOptions& options) {
  const MaxPool2dOptions planar{{1, options.stride != 0 ? options.stride : kernel_size},
                                {0, options.padding},
                                {1, options.dilation},
                                options.ceil_mode};
  return maxima_of("max_pool1d", as_rows("max_pool1d", input), {1, kernel_size}, planar).squeeze(-2);
}

}  // namespace ebb::nn
