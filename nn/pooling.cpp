#include <ebb/nn/detail/window.hpp>
#include <ebb/nn/pooling.hpp>
#include <ebb/tensor/detail/dispatch.hpp>
#include <ebb/tensor/detail/operations.hpp>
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

}  // namespace

Tensor max_pool2d(const Tensor& input, Size2d kernel_size, const MaxPool2dOptions& options) {
  constexpr std::string_view kName = MaxPool::name;
  const Tensor images = in_order(as_image_batch(kName, input), image_order());
  const bool has_stride = options.stride.height != 0 || options.stride.width != 0;
  const Window window{kernel_size, has_stride ? options.stride : kernel_size, options.padding, options.dilation};
  const Size2d places = window_places(kName, window, images.shape(), options.ceil_mode);
  const auto& [size, stride, padding, dilation] = window;
  check(padding.height <= size.height / 2 && padding.width <= size.width / 2, kName, "the padding ", padding,
        " is more than half of the kernel size ", size);
  check(!misses_image(images.size(2), places.height, stride.height, padding.height, dilation.height) &&
            !misses_image(images.size(3), places.width, stride.width, padding.width, dilation.width),
        kName, "with dilation ", dilation, ", a window sees only padding around images of shape ", input.shape());
  check(images.size(2) * images.size(3) <= std::numeric_limits<int32_t>::max(), kName, "the images of shape ",
        input.shape(), " have 2^31 pixels or more");

  const Shape shape{images.size(0), images.size(1), places.height, places.width};
  const Tensor maxima = allocate(shape, image_order(), images.dtype(), images.device());
  const Tensor positions =
      is_recorded({images}) ? allocate(shape, image_order(), DType::i32, images.device()) : Tensor();
  dispatch(MaxPool{window}, {images}, {maxima, positions});
  return input.dim() == 3 ? maxima.squeeze(0) : maxima;
}

Tensor max_pool1d(const Tensor& input, int64_t kernel_size, const MaxPool1dOptions& options) {
  const MaxPool2dOptions planar{{1, options.stride != 0 ? options.stride : kernel_size},
                                {0, options.padding},
                                {1, options.dilation},
                                options.ceil_mode};
  return max_pool2d(as_rows("max_pool1d", input), {1, kernel_size}, planar).squeeze(-2);
}

}  // namespace ebb::nn
