#include <cmath>
#include <ebb/nn/padding.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/softmax.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::detail::onnx {
namespace {

using Reduction = Tensor (*)(const Tensor&, const Dims&, const ReduceOptions&);

template <Reduction reduce>
Values run_reduction(const Call& call) {
  const Tensor x = call[0];
  const Dims axes = call.integers("axes", 1);
  const bool spares_all = axes.empty() && call.flag("noop_with_empty_axes");
  const Tensor result = spares_all ? reduce(x.unsqueeze(0), 0, {}) : reduce(x, axes, {call.flag("keepdims", true)});
  return {is_autocast_enabled() && is_floating_point(x.dtype()) ? result : result.to(x.dtype())};
}

Tensor as_real(const Tensor& x) { return is_floating_point(x.dtype()) ? x : x.to(DType::f64); }

/// That of no elements is the dtype's other end.
template <bool kIsMax>
Tensor extreme(const Tensor& x, const Dims& axes, const ReduceOptions& options) {
  if (x.numel() > 0) return (kIsMax ? amax : amin)(x, axes, options);
  const Tensor zeros = sum(x, axes, options).to(x.dtype());
  if (is_floating_point(x.dtype())) return zeros + (kIsMax ? -INFINITY : INFINITY);
  if (x.dtype() == DType::boolean || x.dtype() == DType::u8) return kIsMax ? zeros : ~zeros;
  const int64_t highest = std::numeric_limits<int64_t>::max() >> (64 - 8 * element_size(x.dtype()));
  return zeros + (kIsMax ? -highest - 1 : highest);
}

Tensor sum_of_sizes(const Tensor& x, const Dims& axes, const ReduceOptions& options) {
  return sum(abs(x), axes, options);
}
Tensor length(const Tensor& x, const Dims& axes, const ReduceOptions& options) {
  return norm(as_real(x), 2, axes, options);
}
Tensor log_of_sum(const Tensor& x, const Dims& axes, const ReduceOptions& options) {
  return log(sum(wide(x), axes, options));
}
Tensor log_sum_exp(const Tensor& x, const Dims& axes, const ReduceOptions& options) {
  return logsumexp(as_real(x), axes, options);
}
Tensor average(const Tensor& x, const Dims& axes, const ReduceOptions& options) {
  return mean(as_real(x), axes, options);
}
Tensor sum_of_squares(const Tensor& x, const Dims& axes, const ReduceOptions& options) {
  return sum(wide(x) * x, axes, options);
}

template <Reduction find>
Values run_arg(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, 0);
  const ReduceOptions options{call.flag("keepdims", true)};
  if (!call.flag("select_last_index")) return {find(x, axis, options)};
  return {x.size(axis) - 1 - find(flip(x, axis), axis, options)};
}

template <bool kIsSum>
Values run_running(const Call& call) {
  Tensor x = call[0];
  const DType dtype = x.dtype();
  const int64_t axis = wrapped(call.integer(1), x.dim());
  x = x.transpose(axis, -1);
  if (call.flag("reverse")) x = flip(x, -1);
  if (call.flag("exclusive")) x = nn::pad(x, {1, 0}, {.value = kIsSum ? 0 : 1}).slice(-1, 0, -1);
  x = (kIsSum ? cumsum : cumprod)(x, -1).to(dtype);
  return {(call.flag("reverse") ? flip(x, -1) : x).transpose(axis, -1)};
}

/// Before opset 13, all axes from the given one on count as one.
template <Tensor (*function)(const Tensor&, int64_t)>
Values run_along_axis(const Call& call) {
  const Tensor x = call[0];
  if (call.node().opset >= 13) return {function(x, call.axis(x, -1))};
  return {function(x.flatten(call.axis(x, 1)), -1).reshape(x.shape())};
}

Tensor hardmax(const Tensor& x, int64_t axis) {
  const Tensor places = along(arange(x.size(axis), {.device = x.device()}), wrapped(axis, x.dim()), x.dim());
  return (argmax(x, axis, {.keepdim = true}) == places).to(x.dtype());
}

Dims spatial_axes(const Tensor& x) {
  expect(x.dim() > 2, "expected [batch, channels, ...], got shape ", x.shape());
  Dims axes;
  for (int64_t axis = 2; axis < x.dim(); ++axis) axes.push_back(axis);
  return axes;
}

template <Reduction reduce>
Values run_global(const Call& call) {
  return {reduce(call[0], spatial_axes(call[0]), {.keepdim = true})};
}

Values run_global_norm(const Call& call) {
  return {norm(call[0], static_cast<double>(call.integer("p", 2)), spatial_axes(call[0]), {.keepdim = true})};
}

constexpr std::string_view kReduce = "axes keepdims noop_with_empty_axes";

}  // namespace

Tensor exact_log_softmax(const Tensor& x, int64_t axis) {
  const Tensor y = log_softmax(wide(x), axis);
  const Tensor is_leading = y > -0.25;
  const Tensor others = clamp(sum(where(is_leading, 0, exp(y)), axis, {.keepdim = true}), {}, 0.5);
  return where(is_leading, log1p(-others), y).to(is_autocast_enabled() ? y.dtype() : x.dtype());
}

Operators reduction_operators() {
  return {
      {"ArgMax", 1, "axis keepdims select_last_index", run_arg<argmax>},
      {"ArgMin", 1, "axis keepdims select_last_index", run_arg<argmin>},
      {"CumProd", 2, "exclusive reverse", run_running<false>},
      {"CumSum", 2, "exclusive reverse", run_running<true>},
      {"GlobalAveragePool", 1, "", run_global<mean>},
      {"GlobalLpPool", 1, "p", run_global_norm},
      {"GlobalMaxPool", 1, "", run_global<amax>},
      {"Hardmax", 1, "axis", run_along_axis<hardmax>},
      {"LogSoftmax", 1, "axis", run_along_axis<exact_log_softmax>},
      {"ReduceL1", 1, kReduce, run_reduction<sum_of_sizes>},
      {"ReduceL2", 1, kReduce, run_reduction<length>},
      {"ReduceLogSum", 1, kReduce, run_reduction<log_of_sum>},
      {"ReduceLogSumExp", 1, kReduce, run_reduction<log_sum_exp>},
      {"ReduceMax", 1, kReduce, run_reduction<extreme<true>>},
      {"ReduceMean", 1, kReduce, run_reduction<average>},
      {"ReduceMin", 1, kReduce, run_reduction<extreme<false>>},
      {"ReduceProd", 1, kReduce, run_reduction<prod>},
      {"ReduceSum", 1, kReduce, run_reduction<sum>},
      {"ReduceSumSquare", 1, kReduce, run_reduction<sum_of_squares>},
      {"Softmax", 1, "axis", run_along_axis<softmax>},
  };
}

}  // namespace ebb::detail::onnx
