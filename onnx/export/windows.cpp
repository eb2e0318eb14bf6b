// Convolutions, pooling and resampling.

#include <ebb/onnx/export/translation.hpp>
#include <ebb/tensor/creation.hpp>

namespace ebb::detail::onnx {
namespace {

TracedAttributes window_attributes(const Step& step, TracedAttributes others) {
  const Integers before = step.integers("padding");
  Integers pads = before;
  pads.insert(pads.end(), before.begin(), before.end());
  others.insert(others.end(),
                {step.renamed("kernel_size", "kernel_shape"), step.renamed("stride", "strides"), {"pads", pads}});
  if (std::ranges::max(step.integers("dilation")) > 1) others.push_back(step.renamed("dilation", "dilations"));
  return others;
}

Symbol translate_conv(const Step& step) {
  return emit("Conv", {step.as_result(0), step.as_result(1), step.as_result(2)},
              window_attributes(step, {step.renamed("groups", "group")}));
}

Symbol translate_conv_transpose(const Step& step) {
  Integers extra;
  for (size_t i = 0; i < step.integers("stride").size(); ++i) {
    const auto own = [&](std::string_view name) { return step.integers(name)[i]; };
    const auto axis = static_cast<int64_t>(i) + 2;
    Series rest = step.result_sizes(axis);
    std::ranges::transform(rest, step.sizes(0, axis), rest.begin(), [&](int64_t outputs, int64_t inputs) {
      return outputs - (inputs - 1) * own("stride") + 2 * own("padding") - own("dilation") * (own("kernel_size") - 1) -
             1;
    });
    expect(is_fixed(rest), "its output_padding differs from call to call, but ONNX needs it fixed");
    extra.push_back(rest[0]);
  }
  return emit("ConvTranspose", {step.as_result(0), step.as_result(1), step.as_result(2)},
              window_attributes(step, {step.renamed("groups", "group"), {"output_padding", extra}}));
}

/// ONNX pools only floating-point numbers and bytes.
Symbol poolable(const Symbol& x) { return is_floating_point(x.dtype) ? x : cast(x, DType::f64); }

Symbol translate_max_pool(const Step& step) {
  return emit("MaxPool", {poolable(step[0])}, window_attributes(step, {step.renamed("ceil_mode", "ceil_mode")}));
}

Symbol translate_avg_pool(const Step& step) {
  return emit("AveragePool", {step[0]},
              window_attributes(step, {step.renamed("ceil_mode", "ceil_mode"),
                                       step.renamed("count_include_pad", "count_include_pad")}));
}

/// For each axis after the channels, the whole number by which the input is larger or smaller. None if one has none.
std::optional<Integers> whole_ratios(const Step& step, bool shrinks) {
  Integers ratios;
  for (int64_t axis = 2; axis < step.rank(); ++axis) {
    const Series larger = shrinks ? step.sizes(0, axis) : step.result_sizes(axis);
    Series smaller = shrinks ? step.result_sizes(axis) : step.sizes(0, axis);
    const int64_t ratio = ratios.emplace_back(larger[0] / std::max<int64_t>(smaller[0], 1));
    for (int64_t& size : smaller) size *= ratio;
    if (smaller != larger) return {};
  }
  return ratios;
}

template <bool kAverages>
Symbol translate_adaptive_pool(const Step& step) {
  Symbol x = poolable(step[0]);
  bool is_global = true;
  for (int64_t axis = 2; axis < step.rank(); ++axis)
    is_global = is_global && std::ranges::max(step.result_sizes(axis)) == 1;
  if (is_global) return emit(kAverages ? "GlobalAveragePool" : "GlobalMaxPool", {x});
  if (const std::optional<Integers> tiles = whole_ratios(step, true))
    return emit(kAverages ? "AveragePool" : "MaxPool", {x}, {{"kernel_shape", *tiles}, {"strides", *tiles}});

  for (int64_t axis = 2; axis < step.rank(); ++axis) {
    const Symbol inputs = step.size(0, axis);
    const Symbol outputs = step.rules().integer(step.result_sizes(axis));
    const Symbol starts = range_to(outputs) * inputs / outputs;
    const Symbol ends = ((range_to(outputs) + 1) * inputs + outputs - 1) / outputs;
    const Symbol stretches = spread_over_stretches(transpose(x, step.rank(), axis, -1), starts, ends,
                                                   kAverages ? 0 : -std::numeric_limits<double>::infinity());
    const Symbol pooled = emit(kAverages ? "ReduceSum" : "ReduceMax", {stretches, Integers{-1}}, {{"keepdims", 0}});
    x = transpose(kAverages ? pooled / cast(ends - starts, x.dtype) : pooled, step.rank(), axis, -1);
  }
  return x;
}

/// One for each axis after the channels. Empty if the size was given.
std::vector<double> scale_factors(const Step& step) {
  const std::vector<Scalar> given = step.renamed("scale_factor", "").numbers;
  std::vector<double> factors;
  for (int64_t i = 0; i < step.rank() - 2 && !given.empty(); ++i)
    factors.push_back(given[given.size() == 1 ? 0 : i].real());
  return factors;
}

Symbol resized_size(const Step& step, int64_t axis) {
  const std::vector<double> factors = scale_factors(step);
  if (factors.empty() || is_fixed(step.sizes(0, axis))) return step.rules().integer(step.result_sizes(axis));
  return cast(cast(step.size(0, axis), DType::f64) * factors[axis - 2], DType::i64);
}

/// Resize would round some positions the other way.
Symbol pick_nearest(const Step& step) {
  const std::vector<double> factors = scale_factors(step);
  Symbol x = step[0];
  for (int64_t axis = 2; axis < step.rank(); ++axis) {
    const Symbol inputs = step.size(0, axis);
    const Symbol outputs = resized_size(step, axis);
    const Symbol distance = factors.empty() ? cast(inputs, DType::f64) / cast(outputs, DType::f64)
                                            : step.builder().number(1 / factors[axis - 2], DType::f64);
    const Symbol positions = cast(cast(range_to(outputs), DType::f32) * cast(distance, DType::f32), DType::i64);
    x = emit("Gather", {x, emit("Min", {positions, inputs - 1})}, {{"axis", axis}});
  }
  return x;
}

Symbol translate_interpolate(const Step& step) {
  const bool is_nearest = step.attribute("mode").text == "nearest";
  std::vector<double> factors = scale_factors(step);
  if (const std::optional<Integers> ratios = whole_ratios(step, false); ratios && factors.empty())
    factors.assign(ratios->begin(), ratios->end());
  const auto is_whole = [](double factor) { return factor == std::floor(factor); };
  if (is_nearest && (factors.empty() || !std::ranges::all_of(factors, is_whole))) return pick_nearest(step);

  const bool aligns = step.flag("align_corners");
  const char* blended = aligns ? "align_corners" : "half_pixel";
  TracedAttributes attributes{step.attribute("mode"),
                              {"coordinate_transformation_mode", is_nearest ? "asymmetric" : blended}};
  if (is_nearest) attributes.emplace_back("nearest_mode", "floor");
  if (!factors.empty() && !aligns) {
    factors.insert(factors.begin(), 2, 1);
    return emit("Resize", {step[0], Symbol(), step.builder().constant(tensor(factors, {DType::f32}))}, attributes);
  }
  Symbols sizes{step.size(0, 0), step.size(0, 1)};
  for (int64_t axis = 2; axis < step.rank(); ++axis) sizes.push_back(resized_size(step, axis));
  return emit("Resize", {step[0], Symbol(), Symbol(), concat(sizes, 0)}, attributes);
}

Symbol translate_grid_sample(const Step& step) {
  return emit("GridSample", {step.as_result(0), step.as_result(1)},
              {step.attribute("mode"), step.attribute("padding_mode"), step.renamed("align_corners", "align_corners")});
}

}  // namespace

Translators window_translators() {
  return {
      {"adaptive_avg_pool", translate_adaptive_pool<true>},
      {"adaptive_max_pool", translate_adaptive_pool<false>},
      {"avg_pool", translate_avg_pool},
      {"conv", translate_conv},
      {"conv_transpose", translate_conv_transpose},
      {"grid_sample", translate_grid_sample},
      {"interpolate", translate_interpolate},
      {"max_pool", translate_max_pool},
  };
}

}  // namespace ebb::detail::onnx
