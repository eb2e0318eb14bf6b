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

Tensor activate(MapOp op, std::initializer_list<Operand> operands) {
  check_floating_point(info(op).name, operands.begin()->tensor().dtype());
  return map(op, operands);
}

}  // namespace

Tensor gelu(const Tensor& input, const GELUOptions& options) {
  check_floating_point("gelu", input.dtype());
  return map(options.approximate == GELUOptions::Approximate::tanh ? MapOp::gelu_tanh : MapOp::gelu, {input});
}

Tensor silu(const Tensor& input) { return activate(MapOp::silu, {input}); }
Tensor logsigmoid(const Tensor& input) { return activate(MapOp::logsigmoid, {input}); }
Tensor mish(const Tensor& input) { return activate(MapOp::mish, {input}); }
Tensor selu(const Tensor& input) { return activate(MapOp::selu, {input}); }
Tensor relu6(const Tensor& input) { return map(MapOp::relu6, {input}); }
Tensor hardsigmoid(const Tensor& input) { return activate(MapOp::hardsigmoid, {input}); }
Tensor hardswish(const Tensor& input) { return activate(MapOp::hardswish, {input}); }

Tensor leaky_relu(const Tensor& input, const LeakyReLUOptions& options) {
  return activate(MapOp::leaky_relu, {input, options.negative_slope});
}

Tensor elu(const Tensor& input, const ELUOptions& options) { return activate(MapOp::elu, {input, options.alpha}); }

Tensor softplus(const Tensor& input, const SoftplusOptions& options) {
  return activate(MapOp::softplus, {upcast(input), options.beta, options.threshold});
}

Tensor prelu(const Tensor& input, const Tensor& weight) {
  check_floating_point("prelu", input.dtype());
  check_same_downcast_dtype("prelu", input, weight);
  const int64_t channels = input.dim() > 1 ? input.size(1) : 1;
  check(weight.dim() <= 1 && (weight.numel() == 1 || weight.numel() == channels), "prelu", "a weight of shape ",
        weight.shape(), " does not fit an input of shape ", input.shape());
  Shape per_channel;
  for (int64_t dim = 1; dim < input.dim(); ++dim) per_channel.push_back(dim == 1 ? weight.numel() : 1);
  return map(MapOp::leaky_relu, {downcast(input), downcast(weight).reshape(per_channel)});
}

Tensor glu(const Tensor& input, int64_t dim) {
  const int64_t length = input.dim() > 0 ? input.size(wrap_dim("glu", dim, input.shape())) : 1;
  check(length % 2 == 0, "glu", "cannot halve dimension ", dim, " of shape ", input.shape());
  check_floating_point("glu", input.dtype());
  const auto half = [&](int64_t which) {
    return input.slice(dim, which * length / 2, (which + 1) * length / 2).to(widened(input.dtype()));
  };
  return map_onto(MapOp::mul, sigmoid(half(1)), {half(0)}).to(input.dtype());
}

}  // namespace ebb::nn
