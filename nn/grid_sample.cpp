#include <ebb/nn/detail/cubic.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/nn/grid_sample.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

constexpr std::string_view kGridSample = "grid_sample";

/// For each point, one of the pixels that it is blended from.
struct Tap {
  Tensor position, weight, is_inside;
};

/// Brings coordinates in pixels into the input, unless zeros lie around that.
Tensor folded_in(const Tensor& x, int64_t size, const GridSampleOptions& options) {
  if (options.padding_mode == GridSamplePadding::zeros) return x;
  Tensor inside = x;
  const double low = options.align_corners ? 0 : -0.5;
  const double span = static_cast<double>(size - 1) - 2 * low;
  if (options.padding_mode == GridSamplePadding::reflection && span > 0)
    inside = low + span - abs(remainder(x - low, 2 * span) - span);
  return where(inside > 0, where(inside < size - 1, inside, size - 1), 0);  // the edge itself has no gradient
}

std::vector<Tap> taps_along(const Tensor& coordinates, int64_t size, const GridSampleOptions& options) {
  const auto tap = [&](const Tensor& pixel, const Tensor& weight) {
    const Tensor is_inside = (pixel >= 0) & (pixel < size);
    return Tap{where(is_inside, pixel.detach(), 0).to(DType::i64), weight, is_inside};
  };
  Tensor x = options.align_corners ? (coordinates + 1) / 2 * (size - 1) : ((coordinates + 1) * size - 1) / 2;
  if (options.mode != GridSampleMode::bicubic) x = folded_in(x, size, options);
  // The weight is 1, and gives the grid a gradient of zeros.
  if (options.mode == GridSampleMode::nearest) return {tap(round(x), 0 * sign(x) + 1)};
  const Tensor before = floor(x.detach());
  const Tensor t = where(isfinite(x), x - before, 0);
  if (options.mode == GridSampleMode::bilinear) return {tap(before, 1 - t), tap(before + 1, t)};
  std::vector<Tap> taps;
  for (const Tensor& weight : cubic_weights(t))
    taps.push_back(tap(folded_in(before + (std::ssize(taps) - 1), size, options), weight));
  return taps;
}

void check_grid(const Tensor& input, const Tensor& grid, const GridSampleOptions& options) {
  check((input.dim() == 4 || input.dim() == 5) && grid.dim() == input.dim() && grid.size(0) == input.size(0) &&
            grid.size(-1) == input.dim() - 2,
        kGridSample, "expected images and a grid of [batch, h, w, 2], or volumes and [batch, d, h, w, 3], got ",
        input.shape(), " and ", grid.shape());
  check(product(spatial_sizes(input.shape())) > 0, kGridSample, "the samples of shape ", input.shape(), " are empty");
  check(options.mode != GridSampleMode::bicubic || input.dim() == 4, kGridSample, "bicubic is only for images");
  check_floating_point(kGridSample, input.dtype());
  check_same_dtype(kGridSample, input.dtype(), grid.dtype());
}

}  // namespace

Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options) {
  const Tensor images = upcast(input);
  check_grid(images, upcast(grid), options);
  const Tensor points = grid.to(widened(grid.dtype())).flatten(1, -2).unsqueeze(1);  // [batch, 1, points, axes]
  std::vector<Tap> taps = taps_along(points.select(-1, input.dim() - 3), input.size(2), options);
  for (int64_t dim = 3; dim < input.dim(); ++dim) {
    std::vector<Tap> combined;
    for (const Tap& inner : taps_along(points.select(-1, input.dim() - 1 - dim), input.size(dim), options)) {
      for (const Tap& outer : taps) {
        combined.push_back({outer.position * input.size(dim) + inner.position, outer.weight * inner.weight,
                            outer.is_inside & inner.is_inside});
      }
    }
    taps = std::move(combined);
  }

  const Tensor pixels = images.flatten(2).to(points.dtype());
  Shape shape{input.size(0), input.size(1), points.size(2)};
  Tensor total;
  for (const auto& [position, weight, is_inside] : taps) {
    const Tensor values = where(is_inside, gather_as({kGridSample, 2, true}, pixels, position.expand(shape)), 0);
    total = total.defined() ? addcmul(total, values, weight) : values * weight;
  }
  shape.erase(2);
  for (int64_t dim = 1; dim < grid.dim() - 1; ++dim) shape.push_back(grid.size(dim));
  return total.reshape(shape).to(images.dtype());
}

Tensor affine_grid(const Tensor& theta, const Shape& size, const AffineGridOptions& options) {
  constexpr std::string_view kName = "affine_grid";
  check_floating_point(kName, theta.dtype());
  const int64_t axes = size.size() - 2;
  check((axes == 2 || axes == 3) && theta.shape() == Shape{size[0], axes, axes + 1} && std::ranges::min(size) > 0,
        kName, "expected [batch, 2, 3] for images or [batch, 3, 4] for volumes, and positive sizes, got ",
        theta.shape(), " for ", size);
  const Tensor maps = theta.to(widened(theta.dtype()));
  Shape shape = spatial_sizes(size);
  Tensors columns;
  for (int64_t axis = axes - 1; axis >= 0; --axis) {
    const auto count = static_cast<double>(shape[axis]);
    const double end = options.align_corners && count > 1 ? 1 : (count - 1) / count;
    Tensor line = linspace(-end, end, shape[axis], {maps.dtype(), maps.device()});
    for (int64_t inner = axis + 1; inner < axes; ++inner) line = line.unsqueeze(-1);
    columns.push_back(line.expand(shape));
  }
  columns.push_back(ones_like(columns[0]));
  shape.insert(0, size[0]);
  shape.push_back(axes);
  const Autocast off({.enabled = false});  // halves cannot tell neighbouring pixels apart
  return matmul(stack(columns, -1).flatten(0, -2), maps.transpose(1, 2)).reshape(shape).to(theta.dtype());
}

}  // namespace ebb::nn
