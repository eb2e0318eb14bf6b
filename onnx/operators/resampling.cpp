#include <algorithm>
#include <cmath>
#include <ebb/nn/grid_sample.hpp>
#include <ebb/nn/upsampling.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::detail::onnx {
namespace {

/// One axis of a Resize.
struct Stretch {
  int64_t axis, inputs, outputs;
  double scale;
  double from = 0, to = 1;  // the part to crop
};

class Resizer {
 public:
  explicit Resizer(const Call& call) : call_(call) {}

  Tensor run() const {
    const Tensor x = call_[0];
    const std::vector<Stretch> stretches = stretches_of(x);
    if (const std::optional<nn::InterpolateOptions> options = as_interpolation(x, stretches))
      return nn::interpolate(x, *options);
    Tensor y = mode_ == "nearest" || is_floating_point(x.dtype()) ? x : x.to(DType::f32);
    Tensor is_outside;
    for (const Stretch& stretch : stretches) {
      if (stretch.scale == 1 && stretch.outputs == stretch.inputs && stretch.from == 0 && stretch.to == 1) continue;
      expect(stretch.inputs > 0, "it cannot resize shape ", x.shape());
      std::vector<double> places(stretch.outputs);
      for (int64_t i = 0; i < stretch.outputs; ++i) places[i] = place_of(static_cast<double>(i), stretch);
      y = mode_ == "nearest" ? pick(y, stretch, places) : blend(wide(y), stretch, places);
      if (!crops_) continue;
      const Tensor own = along(tensor(places, {.device = x.device()}), stretch.axis, x.dim());
      is_outside = (own < 0) | (own > stretch.inputs - 1) | (is_outside.defined() ? Operand(is_outside) : false);
    }
    if (is_outside.defined()) y = where(is_outside, call_.real("extrapolation_value"), y);
    return (is_floating_point(x.dtype()) ? y : round(y)).to(x.dtype());
  }

 private:
  std::vector<Stretch> stretches_of(const Tensor& x) const {
    constexpr double kLongest = 0x1p31;
    Integers axes = call_.integers("axes");
    for (int64_t axis = 0; axis < x.dim() && !call_.has("axes"); ++axis) axes.push_back(axis);
    const std::vector<double> region = crops_ ? call_.reals(1) : std::vector<double>();
    const Attribute* fixed = find_attribute(call_.node().attributes, "scales");
    std::vector<double> scales = fixed != nullptr ? fixed->reals : call_.reals(is_old_ ? 1 : 2);
    const std::vector<double> sizes = call_.reals(3);
    expect((sizes.empty() ? scales : sizes).size() == axes.size() && (!crops_ || region.size() == 2 * axes.size()),
           "its scales, sizes or roi do not fit ", axes.size(), " axes");
    scales.resize(axes.size());
    for (size_t i = 0; i < sizes.size(); ++i) scales[i] = sizes[i] / static_cast<double>(x.size(axes[i]));
    const std::string_view policy = sizes.empty() ? "stretch" : call_.text("keep_aspect_ratio_policy", "stretch");
    if (policy != "stretch")
      std::ranges::fill(scales, policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));

    std::vector<Stretch> stretches;
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t inputs = x.size(axes[i]);
      const double length = sizes.empty() ? static_cast<float>(scales[i]) * static_cast<float>(inputs)
                                          : scales[i] * static_cast<double>(inputs) + 0.5;
      expect(length >= 0 && length < kLongest, "it cannot resize ", inputs, " positions by ", scales[i]);
      stretches.push_back({wrapped(axes[i], x.dim()), inputs, static_cast<int64_t>(length), scales[i],
                           crops_ ? region[i] : 0, crops_ ? region[axes.size() + i] : 1});
    }
    return stretches;
  }

  /// The usual cases are Ebb's own, which are faster.
  std::optional<nn::InterpolateOptions> as_interpolation(const Tensor& x, const std::vector<Stretch>& stretches) const {
    if (x.dim() != 4 || !is_floating_point(x.dtype()) || call_.flag("antialias") || x.numel() == 0) return {};
    Shape shape = x.shape();
    for (const Stretch& stretch : stretches) {
      const bool is_exact =
          std::abs(stretch.scale * static_cast<double>(stretch.inputs) - static_cast<double>(stretch.outputs)) < 1e-9;
      if (!is_exact || (stretch.axis < 2 ? stretch.scale != 1 : stretch.outputs < 2)) return {};
      shape[stretch.axis] = stretch.outputs;
    }
    const Dims size{shape[2], shape[3]};
    const bool is_multiple = shape[2] % x.size(2) == 0 && shape[3] % x.size(3) == 0;
    if (mode_ == "nearest" && transform_ == "asymmetric" && rounding_ == "floor" && is_multiple)
      return nn::InterpolateOptions{size};
    if (mode_ != "linear" ||
        (transform_ != "half_pixel" && transform_ != "pytorch_half_pixel" && transform_ != "align_corners"))
      return {};
    return nn::InterpolateOptions{size, {}, nn::InterpolateMode::bilinear, transform_ == "align_corners"};
  }

  /// Where an output lies among the inputs.
  double place_of(double output, const Stretch& stretch) const {
    const auto last_input = static_cast<double>(stretch.inputs - 1);
    const auto last_output = static_cast<double>(stretch.outputs - 1);
    if (transform_ == "asymmetric") return output / stretch.scale;
    if (transform_ == "align_corners") return last_output > 0 ? output * last_input / last_output : 0;
    if (crops_)
      return (stretch.from + (stretch.to - stretch.from) * (last_output > 0 ? output / last_output : 0.5)) * last_input;
    if (transform_ == "pytorch_half_pixel" && last_output == 0) return 0;
    const double shift =
        transform_ == "half_pixel_symmetric" ? (last_input + 1 - (last_output + 1) / stretch.scale) / 2 : 0;
    return (output + 0.5) / stretch.scale - (transform_ == "tf_half_pixel_for_nn" ? 0 : 0.5) + shift;
  }

  static int64_t nearest_inside(double place, const Stretch& stretch) {
    return static_cast<int64_t>(place > 0 ? std::min(place, static_cast<double>(stretch.inputs - 1)) : 0);
  }

  Tensor pick(const Tensor& x, const Stretch& stretch, const std::vector<double>& places) const {
    constexpr double kSlack = 1e-9;  // a quotient may fall just short of a whole number
    const bool rounds_up = rounding_ == "ceil" || rounding_ == "round_prefer_floor";
    const double shift = rounding_.starts_with("round") ? 0.5 - kSlack : 0;
    Integers index(places.size());
    for (size_t i = 0; i < places.size(); ++i) {
      const double place = places[i];
      index[i] = nearest_inside(
          rounds_up ? std::ceil(place - shift - 2 * kSlack) : std::floor(place + shift + 2 * kSlack), stretch);
    }
    return index_select(x, stretch.axis, tensor(index, {.device = x.device()}));
  }

  double weight_at(double distance) const {
    const double d = std::abs(distance);
    if (mode_ == "linear") return std::max(1 - d, 0.0);
    if (d >= 2) return 0;
    return d <= 1 ? ((cubic_ + 2) * d - (cubic_ + 3)) * d * d + 1 : ((d - 5) * d + 8) * d * cubic_ - 4 * cubic_;
  }

  Tensor blend(const Tensor& x, const Stretch& stretch, const std::vector<double>& places) const {
    const double narrowing =
        call_.flag("antialias") ? std::clamp(stretch.scale, 1 / static_cast<double>(stretch.inputs), 1.0) : 1;
    const auto reach = static_cast<int64_t>(std::ceil((mode_ == "linear" ? 1 : 2) / narrowing));
    const bool excludes_outside = call_.flag("exclude_outside");
    Integers index;
    std::vector<double> weights;
    for (const double place : places) {
      for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
        const double source = std::floor(place) + static_cast<double>(tap);
        index.push_back(nearest_inside(source, stretch));
        weights.push_back(excludes_outside && source != static_cast<double>(index.back())
                              ? 0
                              : weight_at((source - place) * narrowing));
      }
    }
    const Shape table{stretch.outputs, 2 * reach};
    const Tensor sources = tensor(index, {.device = x.device()}).reshape(table);
    const Tensor raw = tensor(weights).reshape(table);
    const Tensor shares = (raw / sum(raw, 1, {.keepdim = true})).to(x.dtype()).to(x.device());
    Tensor total;
    for (int64_t tap = 0; tap < 2 * reach; ++tap) {
      const Tensor term =
          index_select(x, stretch.axis, sources.select(1, tap)) * along(shares.select(1, tap), stretch.axis, x.dim());
      total = tap == 0 ? term : total + term;
    }
    return total;
  }

  const Call& call_;
  bool is_old_ = call_.node().opset < 11;
  std::string_view mode_ = call_.text("mode", "nearest");
  std::string_view transform_ = call_.text("coordinate_transformation_mode", is_old_ ? "asymmetric" : "half_pixel");
  std::string_view rounding_ = call_.text("nearest_mode", is_old_ ? "floor" : "round_prefer_floor");
  bool crops_ = transform_ == "tf_crop_and_resize";
  double cubic_ = call_.real("cubic_coeff_a", -0.75);
};

Values run_resize(const Call& call) { return {Resizer(call).run()}; }

Values run_grid_sample(const Call& call) {
  nn::GridSampleOptions options{.align_corners = call.flag("align_corners")};
  if (call.text("mode") == "nearest") options.mode = nn::GridSampleMode::nearest;
  if (call.text("mode").ends_with("cubic")) options.mode = nn::GridSampleMode::bicubic;
  if (call.text("padding_mode") == "border") options.padding_mode = nn::GridSamplePadding::border;
  if (call.text("padding_mode") == "reflection") options.padding_mode = nn::GridSamplePadding::reflection;
  return {nn::grid_sample(call[0], call[1], options)};
}

/// The matrix [bins, extent] that averages linear samples of each bin between two places.
Tensor bin_averages(const Call& call, double start, double end, int64_t bins, int64_t extent) {
  constexpr double kMostSamples = 1 << 16;
  const bool is_aligned =
      call.text("coordinate_transformation_mode", call.node().opset < 16 ? "" : "half_pixel") == "half_pixel";
  const double scale = call.real("spatial_scale", 1);
  const double first = start * scale - (is_aligned ? 0.5 : 0);
  const double width =
      (is_aligned ? (end - start) * scale : std::max((end - start) * scale, 1.0)) / static_cast<double>(bins);
  const double samples =
      call.integer("sampling_ratio") > 0 ? static_cast<double>(call.integer("sampling_ratio")) : std::ceil(width);
  expect(samples <= kMostSamples && samples >= -kMostSamples && extent > 0, "a box from ", start, " to ", end,
         " does not fit");
  std::vector<double> matrix = zeros({bins, extent}).to_vector<double>();
  for (int64_t bin = 0; bin < bins; ++bin) {
    for (int sample = 0; sample < samples; ++sample) {
      const double place = first + (static_cast<double>(bin) + (sample + 0.5) / samples) * width;
      if (std::isnan(place) || place < -1 || place > static_cast<double>(extent)) continue;
      const double inside = std::clamp(place, 0.0, static_cast<double>(extent - 1));
      const auto low = static_cast<int64_t>(inside);
      matrix[bin * extent + low] += (1 - (inside - std::floor(inside))) / samples;
      matrix[bin * extent + std::min(low + 1, extent - 1)] += (inside - std::floor(inside)) / samples;
    }
  }
  return tensor(matrix, {call[0].dtype(), call.device()}).reshape({bins, extent});
}

Values run_roi_align(const Call& call) {
  const Tensor x = call[0];
  const std::vector<double> boxes = call.reals(1);
  const Integers images = call.integers(2);
  const int64_t height = call.integer("output_height", 1);
  const int64_t width = call.integer("output_width", 1);
  expect(x.dim() == 4 && boxes.size() == 4 * images.size(), "its boxes do not fit their batch indices");
  Tensors crops;
  for (size_t i = 0; i < images.size(); ++i) {
    const double* box = &boxes[4 * i];
    crops.push_back(matmul(matmul(bin_averages(call, box[1], box[3], height, x.size(2)), x[images[i]]),
                           bin_averages(call, box[0], box[2], width, x.size(3)).transpose(0, 1)));
  }
  return {crops.empty() ? empty({0, x.size(1), height, width}, {x.dtype(), x.device()}) : stack(crops)};
}

}  // namespace

Operators resampling_operators() {
  return {
      {"AffineGrid", 2, "align_corners",
       [](const Call& c) -> Values { return {nn::affine_grid(c[0], c.integers(1), {c.flag("align_corners")})}; }},
      {"GridSample", 2, "align_corners mode=linear|bilinear|nearest|cubic|bicubic padding_mode=zeros|border|reflection",
       run_grid_sample},
      {"Resize", 1,
       "antialias axes coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
       "asymmetric|tf_crop_and_resize|tf_half_pixel_for_nn cubic_coeff_a exclude_outside extrapolation_value "
       "keep_aspect_ratio_policy=stretch|not_larger|not_smaller mode=nearest|linear|cubic "
       "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
       run_resize},
      {"RoiAlign", 3,
       "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg output_height output_width sampling_ratio "
       "spatial_scale",
       run_roi_align},
      {"Upsample", 1, "mode=nearest|linear scales", run_resize},
  };
}

}  // namespace ebb::detail::onnx
