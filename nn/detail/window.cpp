#include <algorithm>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/core/check.hpp>

namespace ebb::detail {
namespace {

using Axis = Window::Axis;

void check_rank(std::string_view op, const Tensor& input, int64_t rank) {
  constexpr std::array kExpected{"[batch, channels, length] or one such sequence",
                                 "[batch, channels, height, width] or one such image",
                                 "[batch, channels, depth, height, width] or one such volume"};
  check(input.dim() == rank + 1 || input.dim() == rank + 2, op, "expected ",
        kExpected.at(static_cast<size_t>(rank - 1)), ", got shape ", input.shape());
}

}  // namespace

void check_window(std::string_view op, const Window& window) {
  constexpr int64_t kLimit = int64_t{1} << 30;  // products of two stay in range
  const auto check_range = [&](const char* name, int64_t Axis::* setting, int64_t least) {
    for (int64_t axis = 0; axis < window.rank; ++axis) {
      if (window[axis].*setting < least || window[axis].*setting > kLimit)
        fail(op, "the ", name, " must be from ", least, " to ", kLimit, ", got ", window.all(setting));
    }
  };
  check_range("kernel size", &Axis::size, 1);
  check_range("stride", &Axis::stride, 1);
  check_range("padding", &Axis::padding, 0);
  check_range("dilation", &Axis::dilation, 1);
}

Window pooling_window(std::string_view op, Window window) {
  const auto axes = std::span(window.axes).first(static_cast<size_t>(window.rank));
  if (std::ranges::count(axes, 0, &Axis::stride) == window.rank) {
    for (Axis& axis : axes) axis.stride = axis.size;
  }
  check_window(op, window);
  if (std::ranges::any_of(axes, [](const Axis& axis) { return axis.padding > axis.size / 2; }))
    fail(op, "the padding ", window.all(&Axis::padding), " is more than half of the kernel size ",
         window.all(&Axis::size));
  return window;
}

Tensor as_batch(std::string_view op, const Tensor& input, int64_t rank) {
  check_rank(op, input, rank);
  check(std::count(input.shape().end() - rank - 1, input.shape().end(), 0) == 0, op, "the samples of shape ",
        input.shape(), " are empty");
  check_floating_point(op, input.dtype());
  return input.dim() == rank + 1 ? input.unsqueeze(0) : input;
}

Shape windowed_shape(std::string_view op, const Window& window, const Shape& batch, bool ceil_mode) {
  check_window(op, window);
  Shape shape = batch;
  for (int64_t i = 0; i < window.rank; ++i) {
    const Axis& axis = window[i];
    const int64_t extent = batch[2 + i];
    const int64_t room = extent + 2 * axis.padding - axis.reach() + (ceil_mode ? axis.stride - 1 : 0);
    if (room < 0) {
      fail(op, "a kernel of ", window.all(&Axis::size), " with dilation ", window.all(&Axis::dilation),
           " does not fit in an input of shape ", batch, " with padding ", window.all(&Axis::padding));
    }
    const int64_t last = room / axis.stride;
    // No window may start past the input.
    shape[2 + i] = ceil_mode && last * axis.stride >= extent + axis.padding ? last : last + 1;
  }
  return shape;
}

}  // namespace ebb::detail
