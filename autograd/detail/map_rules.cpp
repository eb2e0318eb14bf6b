// The derivatives of the elementwise operations.

#include <ebb/autograd/detail/rules.hpp>
#include <ebb/tensor/core/element.hpp>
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

/// The derivatives of the C library's functions of one argument that have any.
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

/// A result at a bound has its gradient from there, and one at both from the upper.
Tensor clamp_rule(const Tensor& g, const Tensor& x, const Operand& low, const Operand& high, size_t i) {
  if (i == 0) return where((x >= low) & (x <= high), g, 0);
  return where(i == 1 ? (x < low) & (low < high) : (x > high) | (high < low), g, 0);
}

Tensor mish_slope(const Tensor& x) {
  const Tensor gate = tanh(-map(MapOp::logsigmoid, {-x}));
  return addcmul(gate, x, map(MapOp::tanh_grad, {sigmoid(x), gate}));
}

Tensor softplus_rule(const Tensor& g, const Tensor& x, const Operand& beta, const Operand& threshold) {
  const Tensor scaled = x * beta;
  const Tensor is_linear = scaled > threshold;
  return where(is_linear, g, map_onto(MapOp::mul, map_onto(MapOp::sigmoid, scaled), {g}));
}

/// The slope in the chance stops growing at 1e12, as in PyTorch.
Tensor binary_cross_entropy_slope(const Tensor& chance, const Tensor& target, size_t i) {
  if (i == 0) return (chance - target) / maximum((1 - chance) * chance, 1e-12);
  return maximum(log1p(-chance), kLeastLog) - maximum(log(chance), kLeastLog);
}

/// Of argument `i`, given the result's gradient `g`.
// NOLINTNEXTLINE(readability-function-cognitive-complexity): this is a table
Tensor gradient_of(const Map& map, const Backward& pass, const Tensor& g, size_t i) {
  const auto x = [&](size_t index) {
    const Tensor input = pass[Map::argument(index)];
    return input.defined() ? Operand(input) : Operand(map.constant);
  };
  const auto first = [&] { return pass[Map::argument(0)]; };
  const auto second = [&] { return pass[Map::argument(1)]; };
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
    case MapOp::whole_pow:
    case MapOp::pow: return pow_rule(map, pass, g, i);
    case MapOp::where: return i == 1 ? where(pass[Map::argument(0)], g, 0) : where(pass[Map::argument(0)], 0, g);
    case MapOp::relu_grad: return i == 0 ? detail::map(map.op, {g, x(1)}) : zeros_like(g);
    case MapOp::tanh_grad: return i == 0 ? detail::map(map.op, {g, x(1)}) : -2 * g * x(0) * x(1);
    case MapOp::sigmoid_grad: return i == 0 ? detail::map(map.op, {g, x(1)}) : g * x(0) * (1 - 2 * x(1));
    case MapOp::rsqrt: return -0.5 * g * y() * y() * y();
    case MapOp::minimum: return extreme_rule(g, x(0) == x(1), x(i) > x(1 - i));
    case MapOp::maximum: return extreme_rule(g, x(0) == x(1), x(i) < x(1 - i));
    case MapOp::clamp: return clamp_rule(g, first(), x(1), x(2), i);
    case MapOp::leaky_relu:
      return i == 0 ? detail::map(MapOp::leaky_relu_grad, {g, x(0), x(1)}) : where(x(0) > 0, 0, g * x(0));
    case MapOp::leaky_relu_grad:
      if (i == 2) return where(x(1) > 0, 0, g * x(0));
      return i == 0 ? detail::map(map.op, {g, x(1), x(2)}) : zeros_like(g);
    case MapOp::relu6: return detail::map(MapOp::relu6_grad, {g, x(0)});
    case MapOp::hardsigmoid: return detail::map(MapOp::hardsigmoid_grad, {g, x(0)});
    case MapOp::hardswish: return detail::map(MapOp::hardswish_grad, {g, x(0)});
    case MapOp::relu6_grad:
    case MapOp::hardsigmoid_grad: return i == 0 ? detail::map(map.op, {g, x(1)}) : zeros_like(g);
    case MapOp::hardswish_grad:
      return i == 0 ? detail::map(map.op, {g, x(1)}) : detail::map(MapOp::hardsigmoid_grad, {2 * g * x(0), x(1)});
    // The further arguments of the next five are numbers.
    case MapOp::elu: return detail::map(MapOp::elu_grad, {g, x(0), x(1)});
    case MapOp::elu_grad: return detail::map(map.op, {i == 0 ? g : where(x(1) > 0, 0, g * x(0)), x(1), x(2)});
    case MapOp::softplus: return softplus_rule(g, first(), x(1), x(2));
    case MapOp::nan_to_num: return where(isfinite(first()), g, 0);
    case MapOp::huber: return map_onto(MapOp::mul, clamp(first(), -map.constant.real(), map.constant), {g});
    case MapOp::selu: return detail::map(MapOp::elu_grad, {g * kSeluScale, x(0), kSeluAlpha});
    case MapOp::logsigmoid: return map_onto(MapOp::mul, map_onto(MapOp::sigmoid, -first()), {g});
    case MapOp::mish: return g * mish_slope(first().to(widened(g.dtype())));
    case MapOp::lerp:
      if (i == 2) return g * (x(1) - x(0));
      return i == 1 ? g * x(2) : g * (1 - operand(map, pass, g, 2));
    case MapOp::binary_cross_entropy: return g * binary_cross_entropy_slope(first(), second(), i);
    case MapOp::share_of: return i == 0 ? g * x(1) : g * where((x(1) == 0) & isinf(first()), 0, x(0));
    case MapOp::logistic_loss:
      if (i == 0) return map_onto(MapOp::mul, detail::map(MapOp::logistic_slope, {x(0), x(1), x(2)}), {g});
      return map_onto(MapOp::mul, detail::map(map.op, {x(0), i == 1 ? 1 : 0, i == 2 ? 1 : 0}), {g});
    case MapOp::logistic_slope:
      if (i == 0) return g * (x(1) + x(2)) * sigmoid(first()) * sigmoid(-first());
      return i == 1 ? -g * sigmoid(-first()) : g * sigmoid(first());
    case MapOp::logaddexp3: return map_onto(MapOp::mul, map_onto(MapOp::exp, x(i) - y()), {g});
    case MapOp::hypot: return g * (x(i) / where(y() == 0, 1, y()));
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
      return map_onto(MapOp::mul, slope(map.op, first()), {g});
    case MapOp::floor: case MapOp::ceil: case MapOp::trunc: case MapOp::round: case MapOp::floor_divide:
    case MapOp::bitwise_and: case MapOp::bitwise_or: case MapOp::bitwise_xor:
    case MapOp::bitwise_left_shift: case MapOp::bitwise_right_shift:
      // clang-format on
    case MapOp::sign:
    case MapOp::angle:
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
    case MapOp::angle:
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
    case MapOp::mul: return {.other_inputs = true};
    case MapOp::addcmul: return {.other_inputs = true, .except = Map::argument(0)};
    case MapOp::where: return {.index = Map::argument(0)};
    case MapOp::logaddexp3:
    case MapOp::hypot:
    case MapOp::pow: return {.inputs = true, .result = true};
    default: return {.inputs = true};
  }
}

void rule(const Map& map, Backward& pass) {
  pass.set_gradients([&](Input input) { return gradient_of(map, pass, pass.upstream(), input.index); });
}

}  // namespace ebb::detail
