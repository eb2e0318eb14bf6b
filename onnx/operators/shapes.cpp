#include <algorithm>
#include <ebb/nn/padding.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/masking.hpp>
#include <ebb/tensor/rearranging.hpp>

namespace ebb::detail::onnx {
namespace {

Shape shape_at(const Call& call, size_t index) {
  if (const Numbers* numbers = call.value(index).numbers())
    return numbers->is_vector ? Shape{std::ssize(numbers->values)} : Shape{};
  return call[index].shape();
}

/// By default the first `count`.
Integers axes_among(Integers axes, int64_t rank, size_t count) {
  for (size_t i = 0, missing = axes.empty() ? count : 0; i < missing; ++i) axes.push_back(static_cast<int64_t>(i));
  expect(axes.size() == count, "expected ", count, " axes, got ", axes.size());
  for (int64_t& axis : axes) axis = wrapped(axis, rank);
  return axes;
}

Values run_shape(const Call& call) {
  const Shape shape = shape_at(call, 0);
  const Stride part(call.integer("start"), call.integer("end", shape.size()), 1, shape.size());
  return {vector_of(std::span(shape).subspan(part.first, part.count))};
}

Values run_reshape(const Call& call) {
  const Tensor x = call[0];
  Shape shape = call.integers(1);
  for (int64_t axis = 0; axis < shape.size() && !call.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = x.size(axis);
  }
  return {x.reshape(shape)};
}

Values run_flatten(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.integer("axis", 1) == x.dim() ? x.dim() : call.axis(x, 1);
  const std::span<const int64_t> sizes(x.shape());
  return {x.reshape({product_of(sizes.first(axis)), product_of(sizes.subspan(axis))})};
}

Values run_squeeze(const Call& call) {
  const Tensor x = call[0];
  const Dims axes = call.integers("axes", 1);
  for (const int64_t axis : axes) expect(x.size(axis) == 1, "the axis ", axis, " of shape ", x.shape(), " is not 1");
  return {x.squeeze(axes)};
}

Values run_unsqueeze(const Call& call) {
  Tensor x = call[0];
  Integers axes = call.integers("axes", 1);
  axes = axes_among(axes, x.dim() + std::ssize(axes), axes.size());
  std::ranges::sort(axes);
  for (const int64_t axis : axes) x = x.unsqueeze(axis);
  return {x};
}

Values run_transpose(const Call& call) {
  const Tensor x = call[0];
  Dims order = call.integers("perm");
  for (int64_t axis = x.dim() - 1; axis >= 0 && !call.has("perm"); --axis) order.push_back(axis);
  return {x.permute(order)};
}

Values run_expand(const Call& call) {
  const Tensor x = call[0];
  Shape shape = call.integers(1);
  while (shape.size() < x.dim()) shape.insert(0, 1);
  for (int64_t back = 1; back <= x.dim(); ++back) {
    if (shape[-back] == 1) shape[-back] = x.size(-back);
  }
  return {x.expand(shape)};
}

Values run_split(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, 0);
  Integers sizes = call.integers("split", 1);
  const int64_t parts = std::ssize(call.node().outputs);
  const int64_t each = (x.size(axis) + parts - 1) / parts;
  for (int64_t i = 0, missing = sizes.empty() ? parts : 0; i < missing; ++i)
    sizes.push_back(std::clamp<int64_t>(x.size(axis) - i * each, 0, each));
  const Tensors pieces = split(x, sizes, axis);
  return {pieces.begin(), pieces.end()};
}

Values run_slice(const Call& call) {
  Tensor x = call[0];
  const Integers starts = call.integers("starts", 1);
  const Integers ends = call.integers("ends", 2);
  const Integers axes = axes_among(call.integers("axes", 3), x.dim(), starts.size());
  const Integers steps = call.has(4) ? call.integers(4) : Integers(starts.size(), 1);
  expect(ends.size() == starts.size() && steps.size() == starts.size(), "its starts, ends and steps differ in length");
  for (size_t i = 0; i < starts.size(); ++i) {
    if (steps[i] > 0) {  // the bounds stay as they are, for a trace
      x = x.slice(axes[i], starts[i], ends[i], steps[i]);
      continue;
    }
    const auto [first, step, count] = Stride(starts[i], ends[i], steps[i], x.size(axes[i]));
    x = count == 0 ? x.slice(axes[i], 0, 0)
                   : flip(x.slice(axes[i], first + (count - 1) * step, first + 1, -step), axes[i]);
  }
  return {x};
}

/// nn::pad() counts from the last axis.
int64_t& amount_at(Integers& amounts, int64_t axis, int side) {
  return amounts[amounts.size() - 2 * (axis + 1) + side];
}

Values run_pad(const Call& call) {
  const Tensor x = call[0];
  const Integers pads = call.integers("pads", 1);
  expect(pads.size() % 2 == 0 && (call.has(3) || std::ssize(pads) == 2 * x.dim()), "it has ", pads.size(),
         " pads for shape ", x.shape());
  const Integers axes = axes_among(call.integers(3), x.dim(), pads.size() / 2);
  Integers amounts(2 * x.dim());
  for (size_t i = 0; i < pads.size(); ++i) amount_at(amounts, axes[i % axes.size()], i < axes.size() ? 0 : 1) = pads[i];
  while (!amounts.empty() && amounts.back() == 0 && amounts[amounts.size() - 2] == 0)
    amounts.resize(amounts.size() - 2);
  if (amounts.empty()) return {x};

  static const std::map<std::string_view, nn::PadMode> modes{
      {"reflect", nn::PadMode::reflect}, {"edge", nn::PadMode::replicate}, {"wrap", nn::PadMode::circular}};
  if (modes.contains(call.text("mode"))) return {nn::pad(x, amounts, {modes.at(call.text("mode"))})};
  const Scalar value =
      is_floating_point(x.dtype()) ? fitted(call.real(2, call.real("value")), x.dtype()) : Scalar(call.integer(2));
  if (std::ranges::min(amounts) >= 0) return {nn::pad(x, amounts, {.value = value})};
  Integers crops = amounts;  // which may reach into the padding of the other side
  for (size_t i = 0; i < amounts.size(); ++i) amounts[i] -= crops[i] = std::min<int64_t>(amounts[i], 0);
  return {nn::pad(nn::pad(x, amounts, {.value = value}), crops)};
}

Values run_center_crop_pad(const Call& call) {
  const Tensor x = call[0];
  const Integers sizes = call.integers(1);
  const Integers axes = axes_among(call.integers("axes"), x.dim(), sizes.size());
  Integers amounts(2 * x.dim());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = sizes[i] - x.size(axes[i]);
    amount_at(amounts, axes[i], 0) = growth / 2;
    amount_at(amounts, axes[i], 1) = growth - growth / 2;
  }
  return {nn::pad(x, amounts)};
}

Values run_depth_to_space(const Call& call) {
  const Tensor x = call[0];
  const int64_t side = call.integer("blocksize");
  const Tensor blocks = call.text("mode") == "CRD" ? x.unflatten(1, {-1, side, side}).permute({0, 1, 4, 2, 5, 3})
                                                   : x.unflatten(1, {side, side, -1}).permute({0, 3, 4, 1, 5, 2});
  return {blocks.flatten(4).flatten(2, 3)};
}

Values run_space_to_depth(const Call& call) {
  const int64_t side = call.integer("blocksize");
  const Tensor blocks = call[0].unflatten(3, {-1, side}).unflatten(2, {-1, side});
  return {blocks.permute(call.text("mode") == "CRD" ? Dims{0, 1, 3, 5, 2, 4} : Dims{0, 3, 5, 1, 2, 4}).flatten(1, 3)};
}

Values run_fill(const Call& call) {
  return {(call.has(1) ? call[1].reshape({}) : zeros({}, {call.frame().current(DType::f32)})).expand(call.integers(0))};
}

Values run_range(const Call& call) {
  const DType dtype = call[0].dtype();
  if (is_floating_point(dtype)) return {arange(call.real(0), call.real(1), call.real(2), {dtype})};
  const bool is_empty = call.integer(2) > 0 ? call.integer(1) < call.integer(0) : call.integer(1) > call.integer(0);
  return {arange(call.integer(0), call.integer(is_empty ? 0 : 1), call.integer(2), {dtype})};
}

Values run_eye_like(const Call& call) {
  const Tensor x = call[0];
  const TensorOptions here{.device = x.device()};
  return {(arange(x.size(0), here).unsqueeze(1) + call.integer("k") == arange(x.size(1), here))
              .to(call.dtype("dtype", x.dtype()))};
}

}  // namespace

Stride::Stride(int64_t start, int64_t end, int64_t by, int64_t size) : step(std::clamp(by, -size - 1, size + 1)) {
  expect(by != 0, "its step is 0");
  const int64_t highest = step > 0 ? size : size - 1;
  first = std::min(std::max<int64_t>(start < 0 ? start + size : start, 0), highest);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, step > 0 ? 0 : -1, highest);
  count = std::max<int64_t>((end - first + step + (step > 0 ? -1 : 1)) / step, 0);
}

Operators shape_operators() {
  return {
      {"CenterCropPad", 2, "axes", run_center_crop_pad},
      {"Concat", 1, "axis", [](const Call& c) -> Values { return {cat(c.all(), c.integer("axis"))}; }},
      {"ConstantOfShape", 1, "value", run_fill},
      {"DepthToSpace", 1, "blocksize mode=DCR|CRD", run_depth_to_space},
      {"Expand", 2, "", run_expand},
      {"EyeLike", 1, "dtype=type k", run_eye_like},
      {"Flatten", 1, "axis", run_flatten},
      {"Identity", 1, "", [](const Call& c) -> Values { return {c.value(0)}; }},
      {"Pad", 1, "mode=constant|reflect|edge|wrap pads value", run_pad},
      {"Range", 3, "stash_type", run_range},
      {"Reshape", 2, "allowzero", run_reshape},
      {"Shape", 1, "start end", run_shape},
      {"Size", 1, "",
       [](const Call& c) -> Values { return {Numbers{DType::i64, false, {product_of(shape_at(c, 0))}}}; }},
      {"Slice", 1, "starts ends axes", run_slice},
      {"SpaceToDepth", 1, "blocksize mode=DCR|CRD", run_space_to_depth},
      {"Split", 1, "axis split num_outputs", run_split},
      {"Squeeze", 1, "axes", run_squeeze},
      {"Tile", 2, "", [](const Call& c) -> Values { return {repeat(c[0], c.integers(1))}; }},
      {"Transpose", 1, "perm", run_transpose},
      {"Trilu", 1, "upper",
       [](const Call& c) -> Values { return {(c.flag("upper", true) ? triu : tril)(c[0], c.integer(1))}; }},
      {"Unsqueeze", 1, "axes", run_unsqueeze},
  };
}

}  // namespace ebb::detail::onnx
