// Conv and MaxPool, and their composed forms.

#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/core/prepared_weights.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::detail {
namespace {

Window planar(const Window::Axis& height, const Window::Axis& width) { return {2, {height, width}}; }

/// A sequence is an image of one row.
Tensor convolve_1d(Conv conv, const ConvOperands& operands, const Shape& shape) {
  conv.window = planar({}, conv.window[0]);
  const auto row = [](const Tensor& operand) { return operand.defined() ? operand.unsqueeze(2) : operand; };
  const ConvOperands rows{row(operands.input), row(operands.weight), row(operands.upstream), operands.bias};
  return convolve(conv, rows, {shape[0], shape[1], 1, shape[2]}).squeeze(2);
}

/// Each plane of upstream gives an image with channels for all the planes that its window covers. Those are added up.
Tensor convolve_3d_transposed(Conv conv, const ConvOperands& operands, const Shape& shape) {
  const Window::Axis depth = conv.window[0];
  conv.window = planar(conv.window[1], conv.window[2]);
  const int64_t planes = operands.upstream.size(2);
  const ConvOperands images{.weight = operands.weight.transpose(1, 2).flatten(1, 2),
                            .upstream = operands.upstream.transpose(1, 2).flatten(0, 1)};
  const int64_t pixels = shape[3] * shape[4];
  Tensor parts = convolve(conv, images, {shape[0] * planes, depth.size * shape[1], shape[3], shape[4]})
                     .permute({0, 2, 3, 1})
                     .reshape({shape[0], planes, pixels, conv.groups, depth.size, shape[1] / conv.groups})
                     .permute({0, 1, 4, 2, 3, 5})
                     .reshape({shape[0], planes * depth.size, pixels * shape[1]});
  const int64_t padded = shape[2] + 2 * depth.padding;
  if (depth.size != depth.stride || depth.dilation != 1 || parts.size(1) != padded) {
    const Tensor places = arange(planes).unsqueeze(1) * depth.stride + arange(depth.size) * depth.dilation;
    parts = scatter_into_zeros({.name = Conv::name, .dim = 1, .trusts_index = true}, parts,
                               spread(Conv::name, places.flatten().to(parts.device()), 1, parts.shape()),
                               {shape[0], padded, parts.size(2)}, {0, 1, 2});
  }
  return noted_as_reordered(parts.slice(1, depth.padding, padded - depth.padding)
                                .unflatten(2, {shape[3], shape[4], shape[1]})
                                .permute({0, 4, 1, 2, 3}));
}

/// Each plane of the result is an image, whose input has the window's planes as further channels.
Tensor convolve_3d(Conv conv, const ConvOperands& operands, const Shape& shape) {
  if (conv.pass == ConvPass::input_grad) return convolve_3d_transposed(conv, operands, shape);
  const Window::Axis depth = conv.window[0];
  conv.window = planar(conv.window[1], conv.window[2]);
  Tensor volumes = downcast(operands.input).permute({0, 2, 3, 4, 1});  // [batch, depth, height, width, channels]
  if (depth.padding > 0) {
    Shape padded = volumes.shape();
    padded[1] += 2 * depth.padding;
    volumes = unslice(volumes, {1, depth.padding, padded[1] - depth.padding, 1}, padded, row_major_order(5));
  }
  volumes = volumes.unflatten(4, {conv.groups, operands.weight.size(1)});
  Tensors taps;
  for (int64_t first = 0; first < depth.reach(); first += depth.dilation)
    taps.push_back(volumes.slice(1, first, first + (shape[2] - 1) * depth.stride + 1, depth.stride));
  const ConvOperands images{.input = stack(taps, -2).flatten(4).flatten(0, 1).permute({0, 3, 1, 2}),
                            .weight = operands.weight.transpose(1, 2).flatten(1, 2),
                            .bias = operands.bias};
  return convolve(conv, images, {shape[0] * shape[2], shape[1], shape[3], shape[4]})
      .reshape({shape[0], shape[2], shape[1], shape[3], shape[4]})
      .transpose(1, 2);
}

Tensor pool_1d(const Window& window, const Tensor& input, const Shape& shape) {
  return pool_maxima({planar({}, window[0])}, input.unsqueeze(2), {shape[0], shape[1], 1, shape[2]}).squeeze(2);
}

/// Within each plane, and then across them. That order keeps the first of tied maxima.
Tensor pool_3d(const Window& window, const Tensor& input, const Shape& shape) {
  const int64_t depth = input.size(2);
  const int64_t area = shape[3] * shape[4];
  const Tensor planes = pool_maxima({planar(window[1], window[2])}, input.transpose(1, 2).flatten(0, 1),
                                    {shape[0] * depth, shape[1], shape[3], shape[4]});
  const Tensor columns = planes.reshape({shape[0], depth, shape[1], area}).transpose(1, 2);
  return pool_maxima({planar(window[0], {})}, columns, {shape[0], shape[1], shape[2], area}).reshape(shape);
}

}  // namespace

TracedAttributes attributes_of(const Window& window, const TracedAttributes& others) {
  using Axis = Window::Axis;
  TracedAttributes all{{"kernel_size", window.all(&Axis::size)},
                       {"stride", window.all(&Axis::stride)},
                       {"padding", window.all(&Axis::padding)},
                       {"dilation", window.all(&Axis::dilation)}};
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

Tensor convolve(const Conv& primitive, const ConvOperands& operands, const Shape& shape) {
  const auto& [input, weight, upstream, bias] = operands;
  if (is_tracing_graph() && weight.defined()) {
    return trace_as(input.defined() ? "conv" : "conv_transpose", {input.defined() ? input : upstream, weight, bias},
                    attributes_of(primitive.window, {{"groups", primitive.groups}}),
                    [&] { return convolve(primitive, operands, shape); });
  }
  if (primitive.window.rank != 2 && !is_supported(primitive, {input, weight, upstream, bias}))
    return primitive.window.rank == 1 ? convolve_1d(primitive, operands, shape)
                                      : convolve_3d(primitive, operands, shape);

  const Tensor& images = input.defined() ? input : upstream;
  const Dims order = channels_last_order(shape.size());
  const Dims weight_order = backend(images.device()).filter_order(shape.size());
  const auto arranged = [](const Tensor& operand, const Dims& wanted) {
    if (!operand.defined()) return operand;
    const DType dtype = downcast(operand.dtype());
    return dtype == operand.dtype() && is_in_order(operand, wanted) ? operand : prepared_copy(operand, wanted, dtype);
  };
  Tensor result = noted_as_reordered(allocate(shape, primitive.pass == ConvPass::weight_grad ? weight_order : order,
                                              downcast(images.dtype()), images.device()));
  std::array inputs{arranged(input, order), weight, arranged(upstream, order), downcast(bias)};
  const bool is_packed = weight.defined() && weight.dtype() == result.dtype() &&
                         is_weight_in_inference(*impl(weight).storage) &&
                         packs_any_layout({primitive, std::span<const Tensor>(inputs), {result}});
  if (!is_packed) inputs[Conv::weight.index] = arranged(weight, weight_order);
  dispatch(primitive, std::span<const Tensor>(inputs), {result});
  return result;
}

Tensor pool_maxima(const MaxPool& primitive, const Tensor& input, const Shape& shape) {
  if (primitive.window.rank != 2 && !is_supported(primitive, {input}))
    return primitive.window.rank == 1 ? pool_1d(primitive.window, input, shape)
                                      : pool_3d(primitive.window, input, shape);

  const Dims order = channels_last_order(shape.size());
  const Tensor dense = in_order(input, order);
  Tensor maxima = noted_as_reordered(allocate(shape, order, input.dtype(), input.device()));
  const Tensor positions = is_recorded({dense}) ? allocate(shape, order, DType::i32, input.device()) : Tensor();
  dispatch(primitive, {dense}, {maxima, positions});
  return maxima;
}

}  // namespace ebb::detail
