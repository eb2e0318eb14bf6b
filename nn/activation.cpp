#include <ebb/nn/activation.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/map.hpp>
#include <ebb/tensor/rearranging.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

/// Has `f` compute a half in f32, so that it is rounded once.
Tensor in_wide(std::string_view op, const Tensor& input, const std::function<Tensor(const Tensor&)>& f) {
  check_floating_point(op, input.dtype());
  return f(input.to(widened(input.dtype()))).to(input.dtype());
}

/// Unlike in clamp(), the bounds themselves have no gradient.
Tensor within(const Tensor& x, int low, int high) { return where(x <= low, low, where(x >= high, high, x)); }

}  // namespace

Tensor gelu(const Tensor& input, const GELUOptions& options) {
  check_floating_point("gelu", input.dtype());
  return map(options.approximate == GELUOptions::Approximate::tanh ? MapOp::gelu_tanh : MapOp::gelu, {input});
}

Tensor silu(const Tensor& input) {
  check_floating_point("silu", input.dtype());
  return map(MapOp::silu, {input});
}

Tensor leaky_relu(const Tensor& input, const LeakyReLUOptions& options) {
  check_floating_point("leaky_relu", input.dtype());
  return map(MapOp::leaky_relu, {input, options.negative_slope});
}

Tensor elu(const Tensor& input, const ELUOptions& options) {
  check_floating_point("elu", input.dtype());
  const Tensor is_positive = input > 0;
  // The inner where() keeps an overflow out of the gradient.
  return where(is_positive, input, options.alpha * expm1(where(is_positive, 0, input))).to(input.dtype());
}

Tensor softplus(const Tensor& input, const SoftplusOptions& options) {
  check_floating_point("softplus", input.dtype());
  const Tensor x = upcast(input);
  const Tensor scaled = x * options.beta;
  return where(scaled > options.threshold, x, logsigmoid(-scaled) / -options.beta);
}

/// With where() and not abs(), so that every derivative is right at 0.
Tensor logsigmoid(const Tensor& input) {
  check_floating_point("logsigmoid", input.dtype());
  const Tensor is_negative = input < 0;
  return (where(is_negative, input, 0) - log1p(exp(where(is_negative, input, -input)))).to(input.dtype());
}

Tensor mish(const Tensor& input) {
  return in_wide("mish", input, [](const Tensor& x) { return x * tanh(-logsigmoid(-x)); });
}

Tensor selu(const Tensor& input) {
  return in_wide("selu", input, [](const Tensor& x) { return 1.0507009873554805 * elu(x, {1.6732632423543772}); });
}

Tensor relu6(const Tensor& input) {
  check_not_bool("relu6", input.dtype());
  return within(input, 0, 6);
}

Tensor hardsigmoid(const Tensor& input) {
  return in_wide("hardsigmoid", input, [](const Tensor& x) { return within(x + 3, 0, 6) / 6; });
}

Tensor hardswish(const Tensor& input) {
  return in_wide("hardswish", input, [](const Tensor& x) { return x * hardsigmoid(x); });
}

Tensor prelu(const Tensor& input, const Tensor& weight) {
  check_floating_point("prelu", input.dtype());
  check_same_downcast_dtype("prelu", input, weight);
  const int64_t channels = input.dim() > 1 ? input.size(1) : 1;
  check(weight.dim() <= 1 && (weight.numel() == 1 || weight.numel() == channels), "prelu", "a weight of shape ",
        weight.shape(), " does not fit an input of shape ", input.shape());
  Shape per_channel;
  for (int64_t dim = 1; dim < input.dim(); ++dim) per_channel.push_back(dim == 1 ? weight.numel() : 1);
  const Tensor x = downcast(input);
  return where(x > 0, x, x * downcast(weight).reshape(per_channel));
}

Tensor glu(const Tensor& input, int64_t dim) {
  const int64_t length = input.dim() > 0 ? input.size(wrap_dim("glu", dim, input.shape())) : 1;
  check(length % 2 == 0, "glu", "cannot halve dimension ", dim, " of shape ", input.shape());
  return in_wide("glu", input,
                 [&](const Tensor& x) { return x.slice(dim, 0, length / 2) * sigmoid(x.slice(dim, length / 2)); });
}

}  // namespace ebb::nn
