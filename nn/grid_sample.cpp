#include <ebb/autograd/checkpoint.hpp>
#include <ebb/nn/detail/cubic.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/nn/grid_sample.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

constexpr std::string_view kGridSample = "grid_sample";

/// For each point, one of the pixels that it is blended from. The position of one outside stays negative in any sum.
struct Tap {
  Tensor position, weight;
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

std::vector<Tap> taps_along(const Tensor& coordinates, int64_t size, int64_t stride, const GridSampleOptions& options) {
  const auto tap = [&](const Tensor& pixel, const Tensor& weight) {
    constexpr int64_t kOutside = -(int64_t{1} << 61);
    return Tap{where((pixel >= 0) & (pixel < size), pixel.detach().to(DType::i64) * stride, kOutside), weight};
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

/// From images [batch, channels, ...] and points [batch, count, axes] to [batch, channels, count].
Tensor sample_at(const Tensor& images, const Tensor& points, const GridSampleOptions& options) {
  constexpr int64_t kChannelsForVectors = 8;
  const int64_t axes = points.size(2);
  std::vector<std::vector<Tap>> taps;
  int64_t pixels = 1;
  int64_t width = 1;
  for (int64_t axis = 0; axis < axes; pixels *= images.size(-1 - axis++)) {
    taps.push_back(taps_along(points.select(2, axis), images.size(-1 - axis), pixels, options));
    width *= std::ssize(taps.back());
  }
  const Shape table{points.size(0), points.size(1), width};
  const Tensor positions = empty(table, {DType::i64, points.device()});
  const Tensor weights = empty(table, {points.dtype(), points.device()});
  for (int64_t corner = 0; corner < width; ++corner) {
    const int64_t each = std::ssize(taps[0]);
    Tap tap = taps[0][corner % each];
    for (int64_t axis = 1, rest = corner / each; axis < axes; ++axis, rest /= each)
      tap = {tap.position + taps[axis][rest % each].position, tap.weight * taps[axis][rest % each].weight};
    positions.select(2, corner) = tap.position;
    weights.select(2, corner) = tap.weight;
  }
  const bool is_channels_last = images.size(1) >= kChannelsForVectors && width > 1;
  const Tensor planes = images.flatten(2).to(points.dtype());
  const GatherSumOperands operands{
      arange(points.size(1) + 1, {.device = points.device()}) * width, positions.flatten(1),
      is_channels_last ? planes.transpose(1, 2).unsqueeze(1) : planes.unsqueeze(3), weights.flatten(1)};
  const Tensor sums = gather_sum({kGridSample}, operands, pixels);
  return is_channels_last ? sums.squeeze(1).transpose(1, 2) : sums.squeeze(3);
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
  if (is_tracing_graph()) {
    constexpr std::array<std::string_view, 3> kModes{"linear", "nearest", "cubic"};
    constexpr std::array<std::string_view, 3> kPaddings{"zeros", "border", "reflection"};
    return trace_as("grid_sample", {input, grid},
                    {{"mode", kModes.at(static_cast<size_t>(options.mode))},
                     {"padding_mode", kPaddings.at(static_cast<size_t>(options.padding_mode))},
                     {"align_corners", options.align_corners}},
                    [&] { return grid_sample(input, grid, options); });
  }
  const Tensor images = upcast(input);
  check_grid(images, upcast(grid), options);
  const Tensor points = grid.to(widened(grid.dtype())).flatten(1, -2);
  Shape shape{input.size(0), input.size(1), points.size(1)};
  // The tables of taps are many times the grid's size, so they exist for only a part of a large batch at a time.
  constexpr int64_t kMostParts = 8;
  constexpr int64_t kFewestTaps = 65'536;
  const int64_t side = options.mode == GridSampleMode::bicubic ? 4 : 2;
  const int64_t taps = shape[2] * (options.mode == GridSampleMode::nearest ? 1 : side * side * (input.dim() - 3));
  const int64_t step = std::max(ceil_div(shape[0], kMostParts), ceil_div(kFewestTaps, std::max<int64_t>(taps, 1)));
  const auto sample = [options](const Tensor& some, const Tensor& at) { return sample_at(some, at, options); };
  const Tensor result = shape[0] <= step ? sample(images, points).to(images.dtype()).contiguous()
                                         : empty(shape, {images.dtype(), images.device()});
  for (int64_t first = 0; first < shape[0] && shape[0] > step; first += step) {
    const auto part = [&](const Tensor& all) { return all.slice(0, first, first + step); };
    part(result) = ebb::checkpoint(sample, part(images), part(points));
  }
  shape.erase(2);
  for (int64_t dim = 1; dim < grid.dim() - 1; ++dim) shape.push_back(grid.size(dim));
  return result.reshape(shape);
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
