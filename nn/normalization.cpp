#include <algorithm>
#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/normalization.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/ops/fused.hpp>
#include <ebb/tensor/ops/map.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

Tensor over_last(const Norm& norm, const Tensor& input, const Dims& shape, const Tensor& weight, const Tensor& bias) {
  check_floating_point(norm.name, input.dtype());
  check(!shape.empty() && shape.size() <= input.dim() &&
            std::equal(shape.begin(), shape.end(), input.shape().end() - shape.size()),
        norm.name, "shape ", input.shape(), " does not end in ", shape);
  check_norm_operand(norm.name, "weight", weight, shape, input);
  check_norm_operand(norm.name, "bias", bias, shape, input);
  if (input.numel() == 0) {
    const Tensor scaled = weight.defined() ? input * weight : input.clone();
    return (bias.defined() ? scaled + bias : scaled).to(input.dtype());
  }
  const auto flat = [](const Tensor& operand) { return operand.defined() ? operand.flatten() : operand; };
  return normalize(norm, input.reshape({-1, product(shape)}), flat(weight), flat(bias)).values.reshape(input.shape());
}

}  // namespace

Tensor layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight, const Tensor& bias,
                  const NormFuncOptions& options) {
  return over_last({"layer_norm", 1, options.eps}, upcast(input), normalized_shape, upcast(weight), upcast(bias));
}

Tensor rms_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                const RMSNormFuncOptions& options) {
  const Tensor x = upcast(input);
  // PyTorch takes a weight of any dtype here, though not in layer_norm().
  const bool is_other = weight.defined() && weight.dtype() != x.dtype();
  return over_last({"rms_norm", 1, options.eps.value_or(epsilon_of(input.dtype())), false}, x, normalized_shape,
                   is_other ? weight.to(widened(x.dtype())) : weight, {});
}

Tensor group_norm(const Tensor& input, int64_t num_groups, const Tensor& weight, const Tensor& bias,
                  const NormFuncOptions& options) {
  constexpr std::string_view kName = "group_norm";
  check(input.dim() >= 2 && num_groups > 0 && input.size(1) % num_groups == 0, kName,
        "cannot split the channels of shape ", input.shape(), " into ", num_groups, " groups");
  check_norm_operand(kName, "weight", weight, {input.size(1)}, input);
  check_norm_operand(kName, "bias", bias, {input.size(1)}, input);
  const Tensor x = input.to(widened(input.dtype()));
  const Tensor groups = x.unflatten(1, {num_groups, x.size(1) / num_groups}).flatten(2);
  Tensor result = over_last({kName, 1, options.eps}, groups, groups.size(2), {}, {}).reshape(x.shape());
  Shape per_channel{x.size(1)};
  while (per_channel.size() < x.dim() - 1) per_channel.push_back(1);
  if (weight.defined() && bias.defined()) {
    result = map(MapOp::addcmul, {bias.reshape(per_channel), result, weight.reshape(per_channel)});
  } else if (weight.defined() || bias.defined()) {
    result = weight.defined() ? result * weight.reshape(per_channel) : result + bias.reshape(per_channel);
  }
  return is_autocast_enabled() ? result : result.to(input.dtype());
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
