// The derivatives of the elementwise operations.

#include <ebb/autograd/detail/rules.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/map.hpp>

namespace ebb::detail {
namespace {

/// An input, or the constant in its place, as a tensor.
Tensor operand(const Map& map, const Backward& pass, const Tensor& g, size_t index) {
  const Tensor input = pass[Map::argument(index)];
  return input.defined() ? input : full({}, map.constant, {map.dtype, g.device()});
}

/// What to divide by, so that the squares of `size` and of anything smaller stay in range.
Tensor unit_for(const Tensor& size) { return where(isfinite(size) & (size > 0), size.detach(), 1); }

Tensor atan2_rule(const Tensor& g, const Tensor& y, const Tensor& x, size_t i) {
  const Tensor unit = unit_for(maximum(abs(x), abs(y)));
  const Tensor square = pow(x / unit, 2) + pow(y / unit, 2);
  return g * ((i == 0 ? x : -y) / unit / where(square == 0, 1, square) / unit);
}

Tensor asinh_slope(const Tensor& x) {
  const Tensor unit = unit_for(maximum(abs(x), 1));
  return rsqrt(pow(x / unit, 2) + pow(1 / unit, 2)) / unit;
}

Tensor pow_rule(const Map& map, const Backward& pass, const Tensor& g, size_t i) {
  const Tensor base = operand(map, pass, g, 0);
  // PyTorch's limits: x^0 is flat in x even at 0, and 0^y is flat in y from 0 up.
  if (i == 0 && !pass[Map::argument(1)].defined()) {
    const double power = map.constant.real();
    if (power == 0) return zeros_like(g);
    return g * (power * pow(base, power - 1));
  }
  const Tensor exponent = operand(map, pass, g, 1);
  if (i == 0) return g * where(exponent == 0, 0, exponent * pow(base, exponent - 1));
  return g * where((base == 0) * (exponent >= 0), 0, pass[Map::result] * log(base));
}

/// The derivatives of the lane-by-lane functions of one argument that have any.
Tensor slope(MapOp op, const Tensor& x) {
  constexpr double kErfPeak = 2 * std::numbers::inv_sqrtpi;
  switch (op) {
    case MapOp::sin: return cos(x);
    case MapOp::cos: return -sin(x);
    case MapOp::tan: return 1 + pow(tan(x), 2);
    case MapOp::asin: return rsqrt(1 - x * x);
    case MapOp::acos: return -rsqrt(1 - x * x);
    case MapOp::atan: return 1 / (1 + x * x);
    case MapOp::sinh: return cosh(x);
    case MapOp::cosh: return sinh(x);
    case MapOp::asinh: return asinh_slope(x);
    case MapOp::acosh: return rsqrt(abs(x) - 1) * rsqrt(abs(x) + 1);
    case MapOp::atanh: return 1 / (1 - x * x);
    case MapOp::erf: return kErfPeak * exp(-x * x);
    case MapOp::erfc: return -kErfPeak * exp(-x * x);
    case MapOp::log1p: return 1 / (1 + x);
    case MapOp::expm1: return exp(x);
    case MapOp::log2: return std::numbers::log2e / x;
    case MapOp::log10: return std::numbers::log10e / x;
    case MapOp::lgamma: return map(MapOp::digamma, {x});
    case MapOp::digamma: return map(MapOp::trigamma, {x});
    default: fail("lgamma", "only the first two derivatives are implemented");
  }
}

/// The second derivative of x sigmoid(u), given u and its derivatives.
Tensor gated_curvature(const Tensor& x, const Tensor& u, const Operand& du, const Operand& ddu) {
  const Tensor gate = sigmoid(u);
  return gate * (1 - gate) * (x * ((1 - 2 * gate) * du * du + ddu) + du + du);
}

/// The second derivative of the activation whose first is `op`.
Tensor curvature(MapOp op, const Tensor& x) {
  if (op == MapOp::gelu_grad) return kNormalPeak * exp(-0.5 * x * x) * (2 - x * x);
  if (op == MapOp::silu_grad) return gated_curvature(x, x, 1, 0);
  return gated_curvature(x, x * (kGeluLinear + kGeluCubic * x * x), kGeluLinear + 3 * kGeluCubic * x * x,
                         6 * kGeluCubic * x);
}

/// Ties share the gradient, and with a NaN both get all of it.
Tensor extreme_rule(const Tensor& g, const Tensor& is_tied, const Tensor& has_lost) {
  return where(has_lost, 0, where(is_tied, g / 2, g));
}

/// Of argument `i`, given the result's gradient `g`.
Tensor gradient_of(const Map& map, const Backward& pass, const Tensor& g, size_t i) {
  const auto x = [&](size_t index) {
    const Tensor input = pass[Map::argument(index)];
    return input.defined() ? Operand(input) : Operand(map.constant);
  };
  const auto y = [&] { return pass[Map::result]; };
  switch (map.op) {
    case MapOp::neg: return -g;
    case MapOp::abs: return g * sign(pass[Map::argument(0)]);
    case MapOp::relu: return detail::map(MapOp::relu_grad, {g, y()});
    case MapOp::exp: return g * y();
    case MapOp::log: return g / x(0);
    case MapOp::sqrt: return g / (2 * y());
    case MapOp::tanh: return detail::map(MapOp::tanh_grad, {g, y()});
    case MapOp::sigmoid: return detail::map(MapOp::sigmoid_grad, {g, y()});
    case MapOp::add: return g;
    case MapOp::sub: return i == 0 ? g : -g;
    case MapOp::mul: return g * x(1 - i);
    case MapOp::addcmul: return i == 0 ? g : g * x(3 - i);
    case MapOp::div: return i == 0 ? g / x(1) : -g * (x(0) / x(1) / x(1));
    case MapOp::pow: return pow_rule(map, pass, g, i);
    case MapOp::where: return i == 1 ? where(pass[Map::argument(0)], g, 0) : where(pass[Map::argument(0)], 0, g);
    case MapOp::relu_grad: return i == 0 ? detail::map(map.op, {g, x(1)}) : zeros_like(g);
    case MapOp::tanh_grad: return i == 0 ? detail::map(map.op, {g, x(1)}) : -2 * g * x(0) * x(1);
    case MapOp::sigmoid_grad: return i == 0 ? detail::map(map.op, {g, x(1)}) : g * x(0) * (1 - 2 * x(1));
    case MapOp::rsqrt: return -0.5 * g * y() * y() * y();
    case MapOp::minimum: return extreme_rule(g, x(0) == x(1), x(i) > x(1 - i));
    case MapOp::maximum: return extreme_rule(g, x(0) == x(1), x(i) < x(1 - i));
    case MapOp::leaky_relu: return where(x(0) > 0, g, g * x(1));  // its slope is a number
    case MapOp::gelu: return detail::map(MapOp::gelu_grad, {g, x(0)});
    case MapOp::gelu_tanh: return detail::map(MapOp::gelu_tanh_grad, {g, x(0)});
    case MapOp::silu: return detail::map(MapOp::silu_grad, {g, x(0)});
    case MapOp::gelu_grad:
    case MapOp::gelu_tanh_grad:
    case MapOp::silu_grad:
      return i == 0 ? detail::map(map.op, {g, x(1)}) : g * x(0) * curvature(map.op, pass[Map::argument(1)]);
    case MapOp::atan2: return atan2_rule(g, operand(map, pass, g, 0), operand(map, pass, g, 1), i);
    case MapOp::remainder: return i == 0 ? g : -g * floor_divide(x(0), x(1));
    case MapOp::fmod:
      return i == 0 ? g : -g * trunc(x(0) / x(1));
      // clang-format off
    case MapOp::sin: case MapOp::cos: case MapOp::tan: case MapOp::asin: case MapOp::acos:
    case MapOp::atan: case MapOp::sinh: case MapOp::cosh: case MapOp::asinh: case MapOp::acosh:
    case MapOp::atanh: case MapOp::erf: case MapOp::erfc: case MapOp::log1p: case MapOp::expm1:
    case MapOp::log2: case MapOp::log10: case MapOp::lgamma: case MapOp::digamma: case MapOp::trigamma:
      return g * slope(map.op, pass[Map::argument(0)]);
    case MapOp::floor: case MapOp::ceil: case MapOp::trunc: case MapOp::round: case MapOp::floor_divide:
    case MapOp::bitwise_and: case MapOp::bitwise_or: case MapOp::bitwise_xor:
    case MapOp::bitwise_left_shift: case MapOp::bitwise_right_shift:
      // clang-format on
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

}  // namespace

Keep keeps(const Map& map) {
  switch (map.op) {
    case MapOp::neg:
    case MapOp::sign:
    case MapOp::floor:
    case MapOp::ceil:
    case MapOp::trunc:
    case MapOp::round:
    case MapOp::floor_divide:
    case MapOp::add:
    case MapOp::sub: return {};
    case MapOp::relu:
    case MapOp::exp:
    case MapOp::sqrt:
    case MapOp::rsqrt:
    case MapOp::tanh:
    case MapOp::sigmoid: return {.result = true};
    case MapOp::mul:
    case MapOp::addcmul:
    case MapOp::where: return {.other_inputs = true};
    case MapOp::pow: return {.inputs = true, .result = true};
    default: return {.inputs = true};
  }
}

void rule(const Map& map, Backward& pass) {
  pass.set_gradients([&](Input input) { return gradient_of(map, pass, pass.upstream(), input.index); });
}

}  // namespace ebb::detail
