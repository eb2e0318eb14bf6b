#include <cmath>
#include <ebb/nn/detail/cubic.hpp>
#include <ebb/nn/upsampling.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/math.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

constexpr std::string_view kInterpolate = "interpolate";

/// `step` is the distance between two outputs, in input pixels.
Tensor nearest(const Tensor& input, int64_t dim, int64_t outputs, double step) {
  const int64_t extent = input.size(dim);
  // In f32, so that it rounds as in PyTorch.
  const Tensor positions = (arange(outputs, {DType::f32}) * step).to(DType::i64);
  return index_select(input, dim, minimum(positions, extent - 1).to(input.device()));
}

Tensor blend_neighbours(const Tensor& input, int64_t dim, int64_t outputs, double step,
                        const InterpolateOptions& options) {
  const int64_t last = input.size(dim) - 1;
  const bool is_cubic = options.mode == InterpolateMode::bicubic;
  if (outputs == input.size(dim) && !is_cubic) return input.clone();
  const Tensor places = arange(outputs, {DType::f64});
  Tensor sources =
      options.align_corners ? places * last / std::max<int64_t>(outputs - 1, 1) : (places + 0.5) * step - 0.5;
  if (!is_cubic) sources = relu(sources);
  const Tensor before = minimum(floor(sources).to(DType::i64), last);
  const auto term = [&](int64_t shift, const Tensor& weights) {
    Tensor share = weights.to(input.dtype()).to(input.device());
    for (int64_t inner = dim + 1; inner < input.dim(); ++inner) share = share.unsqueeze(-1);
    return index_select(input, dim, clamp(before + shift, 0, last).to(input.device())) * share;
  };
  const Tensor t = sources - before;
  if (!is_cubic) return term(0, 1 - t) + term(1, t);
  const auto [first, second, third, fourth] = cubic_weights(t);
  return term(-1, first) + term(0, second) + term(1, third) + term(2, fourth);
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
