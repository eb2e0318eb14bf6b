#include <ebb/nn/activation.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/map.hpp>

namespace ebb::nn {

using namespace detail;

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

}  // namespace ebb::nn
