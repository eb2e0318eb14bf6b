#include <algorithm>
#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/normalization.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/lost_writes.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/ops/fused.hpp>
#include <ebb/tensor/ops/map.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

DType norm_dtype(const Tensor& input) { return is_autocast_enabled() ? widened(input.dtype()) : input.dtype(); }

Tensor over_last(const Norm& norm, const Tensor& input, const Dims& shape, const Tensor& weight, const Tensor& bias,
                 DType dtype) {
  if (is_tracing_graph()) {
    return trace_as(norm.name, {input, weight, bias}, {{"rank", shape.size()}, {"eps", norm.eps}},
                    [&] { return over_last(norm, input, shape, weight, bias, dtype); });
  }
  check_floating_point(norm.name, input.dtype());
  check(!shape.empty() && shape.size() <= input.dim() &&
            std::equal(shape.begin(), shape.end(), input.shape().end() - shape.size()),
        norm.name, "shape ", input.shape(), " does not end in ", shape);
  check_norm_operand(norm.name, "weight", weight, shape, input);
  check_norm_operand(norm.name, "bias", bias, shape, input);
  if (input.numel() == 0) {
    const Tensor scaled = weight.defined() ? input * weight : input.clone();
    return (bias.defined() ? scaled + bias : scaled).to(dtype);
  }
  const auto flat = [](const Tensor& operand) { return operand.defined() ? operand.flatten() : operand; };
  return normalize(norm, input.reshape({-1, product(shape)}), flat(weight), flat(bias), dtype)
      .values.reshape(input.shape());
}

constexpr std::string_view kGroupNorm = "group_norm";

/// A group norm of channels-last images in one kernel. Undefined if the backend has none for them.
Tensor try_groups_of_pixels(const Tensor& input, int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
  constexpr int64_t kFewestPixels = 16;
  constexpr int64_t kFewestChannels = 8;
  const Dims order = channels_last_order(input.dim());
  const int64_t channels = input.size(1);
  if (widened(input.dtype()) != DType::f32 || input.numel() == 0 || channels < kFewestChannels ||
      input.numel() < kFewestPixels * input.size(0) * channels || !is_in_order(input, order)) {
    return {};
  }
  const Norm norm{.name = kGroupNorm, .dim = 0, .eps = eps, .samples = input.size(0), .group_size = channels / groups};
  if (!is_supported(norm, {input, weight, bias})) return {};
  const Tensor pixels = input.permute(order);
  const Tensor values = run_norm(norm, pixels.flatten(0, -2), weight, bias, norm_dtype(input)).values;
  inherit_reordering(input, values);
  Dims back = order;
  for (int64_t dim = 0; dim < order.size(); ++dim) back[order[dim]] = dim;
  return values.reshape(pixels.shape()).permute(back);
}

}  // namespace

Tensor layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight, const Tensor& bias,
                  const NormFuncOptions& options) {
  return over_last({"layer_norm", 1, options.eps}, input, normalized_shape, upcast(weight), upcast(bias),
                   norm_dtype(input));
}

Tensor rms_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                const RMSNormFuncOptions& options) {
  // PyTorch takes a weight of any dtype here, though not in layer_norm().
  const bool is_other = weight.defined() && weight.dtype() != input.dtype();
  return over_last({"rms_norm", 1, options.eps.value_or(epsilon_of(input.dtype())), false}, input, normalized_shape,
                   is_other ? weight.to(widened(input.dtype())) : weight, {}, norm_dtype(input));
}

Tensor group_norm(const Tensor& input, int64_t num_groups, const Tensor& weight, const Tensor& bias,
                  const NormFuncOptions& options) {
  if (is_tracing_graph()) {
    return trace_as(kGroupNorm, {input, weight, bias}, {{"groups", num_groups}, {"eps", options.eps}},
                    [&] { return group_norm(input, num_groups, weight, bias, options); });
  }
  check(input.dim() >= 2 && num_groups > 0 && input.size(1) % num_groups == 0, kGroupNorm,
        "cannot split the channels of shape ", input.shape(), " into ", num_groups, " groups");
  check_norm_operand(kGroupNorm, "weight", weight, {input.size(1)}, input);
  check_norm_operand(kGroupNorm, "bias", bias, {input.size(1)}, input);
  if (Tensor result = try_groups_of_pixels(input, num_groups, weight, bias, options.eps); result.defined())
    return result;
  const DType dtype = norm_dtype(input);
  const bool is_affine = weight.defined() || bias.defined();
  const Tensor groups = input.unflatten(1, {num_groups, input.size(1) / num_groups}).flatten(2);
  Tensor values =
      over_last({kGroupNorm, 1, options.eps}, groups, groups.size(2), {}, {}, is_affine ? widened(dtype) : dtype)
          .reshape(input.shape());
  if (!is_affine) return values;
  Shape per_channel{input.size(1)};
  while (per_channel.size() < input.dim() - 1) per_channel.push_back(1);
  if (!bias.defined()) return map_as(dtype, MapOp::mul, {values, weight.reshape(per_channel)});
  if (!weight.defined()) return map_as(dtype, MapOp::add, {values, bias.reshape(per_channel)});
  return map_as(dtype, MapOp::addcmul, {bias.reshape(per_channel), values, weight.reshape(per_channel)});
}

LayerNorm::LayerNorm(const Dims& normalized_shape, const LayerNormOptions& options)
    : weight(add_parameter("weight", options.elementwise_affine ? ones(normalized_shape) : Tensor())),
      bias(add_parameter("bias", options.elementwise_affine && options.bias ? zeros(normalized_shape) : Tensor())),
      shape_(normalized_shape),
      eps_(options.eps) {}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options)
    : weight(add_parameter("weight", options.affine ? ones({num_channels}) : Tensor())),
      bias(add_parameter("bias", options.affine ? zeros({num_channels}) : Tensor())),
      groups_(num_groups),
      eps_(options.eps) {
  check(num_groups > 0 && num_channels % num_groups == 0, "GroupNorm", "cannot split ", num_channels, " channels into ",
        num_groups, " groups");
}

RMSNorm::RMSNorm(const Dims& normalized_shape, const RMSNormOptions& options)
    : weight(add_parameter("weight", options.elementwise_affine ? ones(normalized_shape) : Tensor())),
      shape_(normalized_shape),
      eps_(options.eps) {}

}  // namespace ebb::nn
