#include <algorithm>
#include <ebb/nn/detail/resample.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/ops/map.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/reduction.hpp>
#include <utility>

namespace ebb::detail {

Tensor along_axis(const Tensor& images, int64_t dim, const std::function<Tensor(const Tensor&)>& f) {
  const Dims order = image_order(images);
  const Tensor ordered = images.permute(order);
  Shape shape = ordered.shape();
  Dims back = order;
  for (int64_t i = 0; i < order.size(); ++i) back[order[i]] = i;
  const int64_t* axis = shape.begin() + back[dim];
  const Shape lines{product(Shape(std::span(std::as_const(shape).begin(), axis))), *axis,
                    product(Shape(std::span(axis + 1, std::as_const(shape).end())))};
  const Tensor changed = f(ordered.reshape(lines));
  shape[back[dim]] = changed.size(1);
  Tensor result = changed.reshape(shape).permute(back);
  inherit_reordering(images, result);
  return result;
}

Tensor sum_taps(std::string_view op, const Tensor& images, int64_t dim, const Taps& taps) {
  return along_axis(images, dim, [&](const Tensor& lines) {
    const auto table = [&](const Tensor& values) { return values.to(images.device()).unsqueeze(0); };
    const GatherSumOperands operands{tensor(taps.bounds).to(images.device()), table(tensor(taps.positions)),
                                     lines.unsqueeze(0),
                                     taps.weights.empty() ? Tensor() : table(tensor(taps.weights, {images.dtype()}))};
    return gather_sum({op}, operands, lines.size(1))[0];
  });
}

Tensor average_stretches(std::string_view op, const Tensor& images, const Shape& sizes, const Stretches& stretch_of) {
  bool is_global = product(sizes) == 1;
  Dims axes;
  for (int64_t axis = 0; axis < sizes.size(); ++axis) {
    const Stretch first = stretch_of(axis, 0);
    is_global = is_global && first.count == images.size(axis + 2) && first.divisor == first.count;
    axes.push_back(axis + 2);
  }
  if (is_global) return mean(images, axes, {.keepdim = true});

  // The outer axes come first, since their sums are of whole rows.
  Tensor sums = images.to(widened(images.dtype()));
  Tensor divisors = ones({}, {sums.dtype()});
  for (int64_t axis = 0; axis < sizes.size(); ++axis) {
    Taps taps;
    std::vector<int64_t> own;
    for (int64_t output = 0; output < sizes[axis]; ++output) {
      const auto [first, count, divisor] = stretch_of(axis, output);
      for (int64_t i = 0; i < count; ++i) taps.positions.push_back(first + i);
      taps.end_output();
      own.push_back(divisor);
    }
    sums = sum_taps(op, sums, axis + 2, taps);
    if (std::ranges::count(own, own[0]) == sizes[axis]) own.resize(1);
    divisors = divisors.unsqueeze(-1) * tensor(own);
  }
  return map_onto(MapOp::div, sums, {divisors.to(sums.device())}).to(images.dtype());
}

Tensor max_of_stretches(std::string_view op, const Tensor& images, const Shape& sizes, const Stretches& stretch_of) {
  const Dims order = channels_last_order(images.dim());
  Tensor maxima = is_in_order(images, order) ? images : noted_as_reordered(copy_as(images, order, images.dtype()));
  for (int64_t axis = sizes.size() - 1; axis >= 0; --axis) {
    int64_t width = 0;
    for (int64_t output = 0; output < sizes[axis]; ++output) width = std::max(width, stretch_of(axis, output).count);
    // Side by side, the stretches are the windows of a pooling. A short one repeats its last element.
    std::vector<int64_t> positions;
    for (int64_t output = 0; output < sizes[axis]; ++output) {
      const Stretch stretch = stretch_of(axis, output);
      for (int64_t i = 0; i < width; ++i) positions.push_back(stretch.first + std::min(i, stretch.count - 1));
    }
    maxima = along_axis(maxima, axis + 2, [&](const Tensor& lines) {
      const bool are_tiles = std::ssize(positions) == lines.size(1);
      const Tensor windows = are_tiles ? lines : select_slices(op, lines, 1, tensor(positions).to(images.device()));
      const MaxPool pool{{1, {{{.size = width, .stride = width}}}}};
      return pool_maxima(pool, windows.transpose(1, 2), {lines.size(0), lines.size(2), sizes[axis]}).transpose(1, 2);
    });
  }
  return maxima;
}

}  // namespace ebb::detail
