#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/core/check.hpp>

namespace ebb::detail {

void check_window(std::string_view op, const Window& window) {
  constexpr int64_t kLimit = int64_t{1} << 30;  // products of two stay in range
  const auto check_range = [&](const char* name, Size2d size, int64_t least) {
    check(std::min(size.height, size.width) >= least && std::max(size.height, size.width) <= kLimit, op, "the ", name,
          " must be from ", least, " to ", kLimit, ", got ", size);
  };
  check_range("kernel size", window.size, 1);
  check_range("stride", window.stride, 1);
  check_range("padding", window.padding, 0);
  check_range("dilation", window.dilation, 1);
}

Window pooling_window(std::string_view op, Size2d size, Size2d stride, Size2d padding, Size2d dilation) {
  const Window window{size, stride.height != 0 || stride.width != 0 ? stride : size, padding, dilation};
  check_window(op, window);
  check(padding.height <= size.height / 2 && padding.width <= size.width / 2, op, "the padding ", padding,
        " is more than half of the kernel size ", size);
  return window;
}

Tensor as_image_batch(std::string_view op, const Tensor& input) {
  check(input.dim() == 3 || input.dim() == 4, op,
        "expected [batch, channels, height, width] or one such image, got shape ", input.shape());
  check(input.size(-3) > 0 && input.size(-2) > 0 && input.size(-1) > 0, op, "the images of shape ", input.shape(),
        " are empty");
  check_floating_point(op, input.dtype());
  return input.dim() == 3 ? input.unsqueeze(0) : input;
}

Tensor as_rows(std::string_view op, const Tensor& input) {
  check(input.dim() == 2 || input.dim() == 3, op, "expected [batch, channels, length] or one such sequence, got shape ",
        input.shape());
  return input.unsqueeze(-2);
}

Size2d window_places(std::string_view op, const Window& window, const Shape& images, bool ceil_mode) {
  check_window(op, window);
  const auto along = [&](int64_t Size2d::* axis, int64_t extent) {
    const int64_t stride = window.stride.*axis;
    const int64_t padding = window.padding.*axis;
    const int64_t reach = window.dilation.*axis * (window.size.*axis - 1) + 1;
    const int64_t room = extent + 2 * padding - reach + (ceil_mode ? stride - 1 : 0);
    check(room >= 0, op, "a kernel of ", window.size, " with dilation ", window.dilation,
          " does not fit in images of shape ", images, " with padding ", window.padding);
    const int64_t last = room / stride;
    return ceil_mode && last * stride >= extent + padding ? last : last + 1;  // none may start past the image
  };
  return {along(&Size2d::height, images[2]), along(&Size2d::width, images[3])};
}

}  // namespace ebb::detail
