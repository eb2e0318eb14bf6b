#include <ebb/tensor/opencl/contraction.hpp>
#include <ebb/tensor/opencl/kernels.hpp>
#include <ebb/tensor/opencl/launch.hpp>
#include <numeric>

namespace ebb::detail::opencl {
namespace {

/// The forward pass. The weight's gradient is the same with the rows and the depth swapped.
Contraction over_patches(const Conv& conv, const Array& input, const Array& weight, const Array& output) {
  const auto [size, stride, padding, dilation] = conv.window.planar();
  const Strides& in = input.strides;
  const int64_t channels = weight.shape[1];
  const int64_t filters = weight.shape[0] / conv.groups;
  Contraction work{input, weight, output};
  work.rows.nest(output.shape[3], {stride.width * in[3], output.strides[3], 0, stride.width})
      .nest(output.shape[2], {stride.height * in[2], output.strides[2], stride.height, 0})
      .nest(output.shape[0], {in[0], output.strides[0]});
  work.depth.nest(channels, {in[1], weight.strides[1]})
      .nest(size.width, {dilation.width * in[3], weight.strides[3], 0, dilation.width})
      .nest(size.height, {dilation.height * in[2], weight.strides[2], dilation.height, 0});
  work.columns = {filters, 0, weight.strides[0], output.strides[1]};
  work.batch = {conv.groups, channels * in[1], filters * weight.strides[0], filters * output.strides[1]};
  work.image = {input.shape[2], input.shape[3]};
  work.corner = {-padding.height, -padding.width};
  work.first = -padding.height * in[2] - padding.width * in[3];
  return work;
}

/// The places along one axis of the input that lie a stride apart. All of them are seen by the same taps.
struct Phase {
  Phase(const Window::Axis& axis, int64_t first_place, int64_t extent)
      : places(ceil_div(extent - first_place, axis.stride)),
        tap_step(axis.stride / std::gcd(axis.stride, axis.dilation)),
        output_step(-tap_step * axis.dilation / axis.stride) {
    const auto start_for = [&](int64_t tap) { return first_place + axis.padding - tap * axis.dilation; };
    while (first_tap < axis.size && start_for(first_tap) % axis.stride != 0) ++first_tap;
    taps = ceil_div(axis.size - first_tap, tap_step);
    first_output = start_for(first_tap) / axis.stride;
  }

  int64_t places;
  int64_t first_tap = 0, taps = 0, tap_step;
  int64_t first_output = 0, output_step;  // that the first place goes to through the first tap, and each further one
};

/// For one phase, the input's gradient is a convolution with a stride of 1, and wastes no work.
Contraction back_to_phase(const Conv& conv, Size2d place, const Array& input, const Array& weight,
                          const Array& output) {
  const Phase y(conv.window[0], place.height, input.shape[2]);
  const Phase x(conv.window[1], place.width, input.shape[3]);
  const Strides& out = output.strides;
  const int64_t channels = weight.shape[1];
  const int64_t filters = weight.shape[0] / conv.groups;
  Contraction work{output, weight, input};
  work.b.address = weight.address_at(y.first_tap * weight.strides[2] + x.first_tap * weight.strides[3]);
  work.result.address = input.address_at(place.height * input.strides[2] + place.width * input.strides[3]);
  work.rows.nest(x.places, {out[3], conv.window[1].stride * input.strides[3], 0, 1})
      .nest(y.places, {out[2], conv.window[0].stride * input.strides[2], 1, 0})
      .nest(input.shape[0], {out[0], input.strides[0]});
  work.depth.nest(filters, {out[1], weight.strides[0]})
      .nest(x.taps, {x.output_step * out[3], x.tap_step * weight.strides[3], 0, x.output_step})
      .nest(y.taps, {y.output_step * out[2], y.tap_step * weight.strides[2], y.output_step, 0});
  work.columns = {channels, 0, weight.strides[1], input.strides[1]};
  work.batch = {conv.groups, filters * out[1], filters * weight.strides[0], channels * input.strides[1]};
  work.image = {output.shape[2], output.shape[3]};
  work.is_padded = false;
  work.corner = {y.first_output, x.first_output};
  work.first = y.first_output * out[2] + x.first_output * out[3];
  return work;
}

}  // namespace

void run(const Conv& conv, const Operands& operands, Workspace& workspace) {
  const Array& result = operands[Conv::result];
  if (conv.pass == ConvPass::forward) {
    Contraction work = over_patches(conv, operands[Conv::input], operands[Conv::weight], result);
    work.bias = operands[Conv::bias];
    return contract(work, workspace);
  }
  if (conv.pass == ConvPass::weight_grad) {
    Contraction work = over_patches(conv, operands[Conv::input], result, operands[Conv::upstream]);
    std::swap(work.rows, work.depth);
    std::swap(work.b, work.result);
    for (Contraction::Axis* axis : {&work.columns, &work.batch}) std::swap(axis->b, axis->result);
    return contract(work, workspace);
  }
  for (int64_t y = 0; y < std::min(conv.window[0].stride, result.shape[2]); ++y) {
    for (int64_t x = 0; x < std::min(conv.window[1].stride, result.shape[3]); ++x)
      contract(back_to_phase(conv, {y, x}, result, operands[Conv::weight], operands[Conv::upstream]), workspace);
  }
}

void run(const MaxPool& pool, const Operands& operands, Workspace& /*workspace*/) {
  const Array& images = operands[MaxPool::input];
  const Array& maxima = operands[MaxPool::maxima];
  const auto [size, stride, padding, dilation] = pool.window.planar();
  Launch("max_pool")
      .computes_in(images.dtype)
      .array("images", images)
      .array("maxima", maxima)
      .array("positions", operands[MaxPool::positions])
      .walk("windows",
            Loop(maxima.shape, image_order(),
                 {{images.numel() / images.shape[0], 1, 0, 0}, {0, 0, stride.height, 0}, {0, 0, 0, stride.width}}))
      .index("channels", images.shape[1])
      .index("height", images.shape[2])
      .index("width", images.shape[3])
      .index("window_height", size.height)
      .index("window_width", size.width)
      .index("top", padding.height)
      .index("left", padding.width)
      .index("row_dilation", dilation.height)
      .index("column_dilation", dilation.width)
      .for_each(maxima.numel());
}

}  // namespace ebb::detail::opencl
