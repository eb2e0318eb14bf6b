// The derivatives of the elementwise operations.

#include <ebb/autograd/detail/rules.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/detail/map.hpp>

namespace ebb::detail {
namespace {

Tensor pow_rule(const Map& map, PrimitiveNode& node, const Tensor& g, size_t i) {
  const auto operand = [&](size_t index) {
    const Tensor input = node.input(index);
    return input.defined() ? input : full({}, map.constant, {map.dtype, g.device()});
  };
  const Tensor base = operand(0);
  // PyTorch's limits: x^0 is flat in x even at 0, and 0^y is flat in y from 0 up.
  if (i == 0 && !node.input(1).defined()) {
    const double power = map.constant.real();
    if (power == 0) return zeros_like(g);
    return g * (power * pow(base, power - 1));
  }
  const Tensor exponent = operand(1);
  if (i == 0) return g * where(exponent == 0, 0, exponent * pow(base, exponent - 1));
  return g * where((base == 0) * (exponent >= 0), 0, node.output() * log(base));
}

}  // namespace

Keep keeps(const Map& map) {
  switch (map.op) {
    case MapOp::neg:
    case MapOp::sign:
    case MapOp::add:
    case MapOp::sub: return {};
    case MapOp::relu:
    case MapOp::exp:
    case MapOp::sqrt:
    case MapOp::tanh:
    case MapOp::sigmoid: return {.result = true};
    case MapOp::mul:
    case MapOp::where: return {.other_inputs = true};
    case MapOp::pow: return {.inputs = true, .result = true};
    default: return {.inputs = true};
  }
}

Tensor rule(const Map& map, PrimitiveNode& node, const Tensor& g, size_t i) {
  const auto x = [&](size_t index) {
    const Tensor input = node.input(index);
    return input.defined() ? Operand(input) : Operand(map.constant);
  };
  const auto y = [&] { return node.output(); };
  switch (map.op) {
    case MapOp::neg: return -g;
    case MapOp::abs: return g * sign(node.input(0));
    case MapOp::relu: return detail::map(MapOp::relu_grad, {g, y()});
    case MapOp::exp: return g * y();
    case MapOp::log: return g / x(0);
    case MapOp::sqrt: return g / (2 * y());
    case MapOp::tanh: return detail::map(MapOp::tanh_grad, {g, y()});
    case MapOp::sigmoid: return detail::map(MapOp::sigmoid_grad, {g, y()});
    case MapOp::add: return g;
    case MapOp::sub: return i == 0 ? g : -g;
    case MapOp::mul: return g * x(1 - i);
    case MapOp::div: return i == 0 ? g / x(1) : -g * (x(0) / x(1) / x(1));
    case MapOp::pow: return pow_rule(map, node, g, i);
    case MapOp::where: return i == 1 ? where(node.input(0), g, 0) : where(node.input(0), 0, g);
    case MapOp::relu_grad: return i == 0 ? detail::map(map.op, {g, x(1)}) : zeros_like(g);
    case MapOp::tanh_grad: return i == 0 ? detail::map(map.op, {g, x(1)}) : -2 * g * x(0) * x(1);
    case MapOp::sigmoid_grad: return i == 0 ? detail::map(map.op, {g, x(1)}) : g * x(0) * (1 - 2 * x(1));
    case MapOp::sign:
    case MapOp::eq:
    case MapOp::ne:
    case MapOp::lt:
    case MapOp::le:
    case MapOp::gt:
    case MapOp::ge: break;
  }
  return zeros_like(g);
}

}  // namespace ebb::detail
