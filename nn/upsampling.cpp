#include <algorithm>
#include <cmath>
#include <ebb/nn/detail/cubic.hpp>
#include <ebb/nn/detail/resample.hpp>
#include <ebb/nn/upsampling.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/operations.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

constexpr std::string_view kInterpolate = "interpolate";

/// `step` is the distance between two outputs, in input pixels.
Tensor nearest(const Tensor& input, int64_t dim, int64_t outputs, double step) {
  const int64_t extent = input.size(dim);
  std::vector<int64_t> positions(outputs);
  for (int64_t output = 0; output < outputs; ++output)  // in f32, so that it rounds as in PyTorch
    positions[output] =
        std::min(static_cast<int64_t>(static_cast<float>(output) * static_cast<float>(step)), extent - 1);
  const Tensor index = tensor(positions).to(input.device());
  return along_axis(input, dim, [&](const Tensor& lines) { return select_slices(kInterpolate, lines, 1, index); });
}

Tensor blend_neighbours(const Tensor& input, int64_t dim, int64_t outputs, double step,
                        const InterpolateOptions& options) {
  const int64_t last = input.size(dim) - 1;
  const bool is_cubic = options.mode == InterpolateMode::bicubic;
  if (outputs == input.size(dim) && !is_cubic) return input.clone();
  Taps taps;
  for (int64_t output = 0; output < outputs; ++output) {
    double source = options.align_corners
                        ? static_cast<double>(output * last) / static_cast<double>(std::max<int64_t>(outputs - 1, 1))
                        : (static_cast<double>(output) + 0.5) * step - 0.5;
    if (!is_cubic) source = std::max(source, 0.0);
    const int64_t before = std::min(static_cast<int64_t>(std::floor(source)), last);
    const double t = source - static_cast<double>(before);
    const std::array<double, 4> weights = is_cubic ? cubic_weights(t) : std::array<double, 4>{0, 1 - t, t, 0};
    for (int64_t i = is_cubic ? 0 : 1; i < (is_cubic ? 4 : 3); ++i) {
      taps.positions.push_back(std::clamp<int64_t>(before + i - 1, 0, last));
      taps.weights.push_back(weights[i]);
    }
    taps.end_output();
  }
  return sum_taps(kInterpolate, input, dim, taps);
}

void check_options(const Tensor& input, const InterpolateOptions& options) {
  const int64_t axes = input.dim() - 2;
  check(axes > 0, kInterpolate, "expected [batch, channels, ...], got shape ", input.shape());
  check(options.size.empty() != options.scale_factor.empty(), kInterpolate, "give either size or scale_factor");
  const int64_t given = options.size.size() + std::ssize(options.scale_factor);
  check(given == 1 || given == axes, kInterpolate, "got ", given, " sizes or factors for the ", axes, " axes of shape ",
        input.shape());
  if (options.mode == InterpolateMode::nearest)
    return check(!options.align_corners, kInterpolate, "align_corners needs a linear mode, or bicubic");
  check_floating_point(kInterpolate, input.dtype());
  constexpr std::array<int64_t, 5> kAxes{0, 1, 2, 2, 3};
  check(axes == kAxes.at(static_cast<size_t>(options.mode)), kInterpolate,
        "linear takes 3 dimensions, bilinear and bicubic 4, and trilinear 5, got shape ", input.shape());
}

}  // namespace

Tensor interpolate(const Tensor& input, const InterpolateOptions& options) {
  check_options(input, options);
  if (is_tracing_graph()) {
    constexpr std::array<std::string_view, 5> kModes{"nearest", "linear", "linear", "cubic", "linear"};
    return trace_as(kInterpolate, {input},
                    {{"scale_factor", options.scale_factor},
                     {"mode", kModes.at(static_cast<size_t>(options.mode))},
                     {"align_corners", options.align_corners}},
                    [&] { return interpolate(input, options); });
  }
  const bool is_nearest = options.mode == InterpolateMode::nearest;
  Tensor result = is_nearest ? input : input.to(widened(input.dtype()));
  for (int64_t dim = input.dim() - 1; dim >= 2; --dim) {
    const auto extent = static_cast<double>(input.size(dim));
    const auto entry = [dim](const auto& list) {
      return static_cast<double>(*(list.begin() + (list.size() == 1 ? 0 : dim - 2)));
    };
    const bool has_size = !options.size.empty();
    const double outputs = has_size ? entry(options.size) : std::floor(extent * entry(options.scale_factor));
    check(extent > 0 && outputs >= 1 && outputs < 0x1p31, kInterpolate, "cannot resize dimension ", dim, " of shape ",
          input.shape(), " to ", outputs);
    const double step = has_size ? extent / outputs : 1 / entry(options.scale_factor);
    const auto count = static_cast<int64_t>(outputs);
    result = is_nearest ? nearest(result, dim, count, step) : blend_neighbours(result, dim, count, step, options);
  }
  return result.to(input.dtype());
}

}  // namespace ebb::nn
