#include <cmath>
#include <ebb/nn/activation.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/random.hpp>

namespace ebb::detail::onnx {
namespace {

template <Tensor (*function)(const Tensor&)>
Values unary(const Call& call) {
  const Tensor x = call[0];
  return {function(x)};
}

/// One of the two stays a number if it can.
template <Tensor (*function)(const Operand&, const Operand&)>
Values binary(const Call& call) {
  if (call.value(0).number() && !call.value(1).number()) {
    const Tensor b = call[1];
    return {function(call.operand(0, b), b)};
  }
  const Tensor a = call[0];
  return {function(a, call.operand(1, a))};
}

template <Tensor (*function)(const Operand&, const Operand&)>
Values variadic(const Call& call) {
  Tensor result = call[0];
  for (size_t i = 1; i < call.count(); ++i) result = function(result, call.operand(i, result));
  return {result};
}

/// A formula of several steps rounds once.
template <Tensor (*formula)(const Call&, const Tensor&)>
Values composed(const Call& call) {
  const Tensor x = call[0];
  return {formula(call, wide(x)).to(x.dtype())};
}

Tensor divide(const Operand& a, const Operand& b) {
  const DType dtype = (a.tensor().defined() ? a : b).tensor().dtype();
  return is_floating_point(dtype) ? a / b : floor_divide(a - fmod(a, b), b);  // towards 0
}

Values run_pow(const Call& call) {
  const Tensor base = call[0];
  const Tensor result = pow(base, call.operand(1, base));
  // Autocast may have widened it on purpose.
  return {is_floating_point(base.dtype()) && call.value(1).number() ? result : result.to(base.dtype())};
}

Values run_shift(const Call& call) {
  const Tensor x = call[0];
  const Tensor by = call[1];
  const int64_t bits = 8 * element_size(x.dtype());
  const Tensor is_inside = (by >= 0) & (by < bits);
  const Tensor safe = where(is_inside, by, 0);
  if (call.text("direction") == "LEFT") return {where(is_inside, bitwise_left_shift(x, safe), 0)};
  return {where(is_inside, bitwise_right_shift(x, safe), -(x < 0).to(x.dtype()))};
}

Values run_where(const Call& call) {
  const Tensor condition = call[0];
  if (call.value(1).number()) {
    const Tensor other = call[2];
    return {where(condition, call.operand(1, other), other)};
  }
  const Tensor chosen = call[1];
  return {where(condition, chosen, call.operand(2, chosen))};
}

Values run_clip(const Call& call) {
  const Tensor x = call[0];
  const auto bound = [&](std::string_view name, size_t index) -> std::optional<Operand> {
    if (call.has(name)) return fitted(call.real(name), x.dtype());
    return call.has(index) ? std::optional(call.operand(index, x)) : std::nullopt;
  };
  const std::optional<Operand> low = bound("min", 1);
  const std::optional<Operand> high = bound("max", 2);
  const auto is = [](const std::optional<Operand>& given, double number) {
    return given && !given->tensor().defined() && given->number().real() == number;
  };
  if (is(low, 0) && is(high, 6)) return {nn::relu6(x)};
  return {low || high ? clamp(x, low, high) : x};
}

Values run_is_inf(const Call& call) {
  const Tensor x = call[0];
  return {((x == INFINITY) & call.flag("detect_positive", true)) |
          ((x == -INFINITY) & call.flag("detect_negative", true))};
}

Tensor gelu_for(const Call& call, const Tensor& x) {
  using Approximate = nn::GELUOptions::Approximate;
  return nn::gelu(x, {call.text("approximate") == "tanh" ? Approximate::tanh : Approximate::none});
}

Tensor swish(const Call& call, const Tensor& x) {
  const double alpha = call.real("alpha", 1);
  return alpha == 1 ? nn::silu(x) : x * sigmoid(x * alpha);
}

template <Tensor (*gate)(const Call&, const Tensor&)>
Tensor gated(const Call& call, const Tensor& x) {
  return gate(call, x) * call[1];
}

Tensor celu(const Call& call, const Tensor& x) {
  const double alpha = call.real("alpha", 1);
  return where(x > 0, x, expm1(clamp(x, {}, 0) / alpha) * alpha);
}

Tensor scaled_elu(const Call& call, const Tensor& x) {
  return nn::elu(x, {call.real("alpha", 1.6732632423543772)}) * call.real("gamma", 1.0507009873554805);
}

Tensor hard_sigmoid(const Call& call, const Tensor& x) {
  return clamp(x * call.real("alpha", 0.2) + call.real("beta", 0.5), 0, 1);
}

Tensor shrink(const Call& call, const Tensor& x) {
  return where(abs(x) > call.real("lambd", 0.5), x - sign(x) * call.real("bias"), 0);
}

Tensor softsign(const Call& /*call*/, const Tensor& x) { return x / (1 + abs(x)); }

Tensor mean_of_all(const Call& call, const Tensor& first) {
  Tensor total = first;
  for (size_t i = 1; i < call.count(); ++i) total = total + call[i];
  return total / call.count();
}

Values run_prelu(const Call& call) {
  const Tensor x = call[0];
  return {where(x > 0, x, x * call[1])};
}

/// Like its input, if it has one.
template <bool kIsNormal>
Values run_random(const Call& call) {
  const Tensor like = call[0];
  const Shape shape = like.defined() ? like.shape() : Shape(call.integers("shape"));
  const TensorOptions options{call.dtype("dtype", like.defined() ? like.dtype() : DType::f32), call.device()};
  if (kIsNormal) return {randn(shape, options) * call.real("scale", 1) + call.real("mean")};
  return {rand(shape, options) * (call.real("high", 1) - call.real("low")) + call.real("low")};
}

}  // namespace

Operators elementwise_operators() {
  return {
      {"Abs", 1, "", unary<abs>},
      {"Acos", 1, "", unary<acos>},
      {"Acosh", 1, "", unary<acosh>},
      {"Add", 2, "", binary<operator+ >},
      {"And", 2, "", binary<operator&>},
      {"Asin", 1, "", unary<asin>},
      {"Asinh", 1, "", unary<asinh>},
      {"Atan", 1, "", unary<atan>},
      {"Atanh", 1, "", unary<atanh>},
      {"Bernoulli", 1, "dtype=type",
       [](const Call& c) -> Values { return {bernoulli(c[0]).to(c.dtype("dtype", c[0].dtype()))}; }},
      {"BitShift", 2, "direction=LEFT|RIGHT", run_shift},
      {"BitwiseAnd", 2, "", binary<operator&>},
      {"BitwiseNot", 1, "", unary<operator~ >},
      {"BitwiseOr", 2, "", binary<operator| >},
      {"BitwiseXor", 2, "", binary<operator^ >},
      {"Cast", 1, "to=type saturate round_mode",
       [](const Call& c) -> Values { return {c[0].to(c.dtype("to", DType::f32))}; }},
      {"CastLike", 2, "saturate round_mode", [](const Call& c) -> Values { return {c[0].to(c[1].dtype())}; }},
      {"Ceil", 1, "", unary<ceil>},
      {"Celu", 1, "alpha", composed<celu>},
      {"Clip", 1, "min max", run_clip},
      {"Cos", 1, "", unary<cos>},
      {"Cosh", 1, "", unary<cosh>},
      {"Div", 2, "", binary<divide>},
      {"Elu", 1, "alpha", [](const Call& c) -> Values { return {nn::elu(c[0], {c.real("alpha", 1)})}; }},
      {"Equal", 2, "", binary<operator== >},
      {"Erf", 1, "", unary<erf>},
      {"Exp", 1, "", unary<exp>},
      {"Expm1", 1, "", unary<expm1>},
      {"Floor", 1, "", unary<floor>},
      {"GeGLU", 2, "approximate=none|tanh", composed<gated<gelu_for>>},
      {"Gelu", 1, "approximate=none|tanh", [](const Call& c) -> Values { return {gelu_for(c, c[0])}; }},
      {"Greater", 2, "", binary<(operator>)>},
      {"GreaterOrEqual", 2, "", binary<(operator>=)>},
      {"HardSigmoid", 1, "alpha beta", composed<hard_sigmoid>},
      {"HardSwish", 1, "", unary<nn::hardswish>},
      {"IsInf", 1, "detect_negative detect_positive", run_is_inf},
      {"IsNaN", 1, "", unary<isnan>},
      {"LeakyRelu", 1, "alpha",
       [](const Call& c) -> Values { return {nn::leaky_relu(c[0], {c.real("alpha", 0.01)})}; }},
      {"Less", 2, "", binary<(operator<)>},
      {"LessOrEqual", 2, "", binary<(operator<=)>},
      {"Log", 1, "", unary<log>},
      {"Log1p", 1, "", unary<log1p>},
      {"Max", 1, "", variadic<maximum>},
      {"Mean", 1, "", composed<mean_of_all>},
      {"Min", 1, "", variadic<minimum>},
      {"Mish", 1, "", unary<nn::mish>},
      {"Mod", 2, "fmod", [](const Call& c) { return c.flag("fmod") ? binary<fmod>(c) : binary<remainder>(c); }},
      {"Mul", 2, "", binary<operator*>},
      {"Neg", 1, "", unary<operator- >},
      {"Not", 1, "", unary<logical_not>},
      {"Or", 2, "", binary<operator| >},
      {"PRelu", 2, "", run_prelu},
      {"Pow", 2, "", run_pow},
      {"RandomNormal", 0, "shape dtype=type mean scale", run_random<true>},
      {"RandomNormalLike", 1, "dtype=type mean scale", run_random<true>},
      {"RandomUniform", 0, "shape dtype=type low high", run_random<false>},
      {"RandomUniformLike", 1, "dtype=type low high", run_random<false>},
      {"Reciprocal", 1, "", [](const Call& c) -> Values { return {1 / c[0]}; }},
      {"Relu", 1, "", unary<relu>},
      {"Round", 1, "", unary<round>},
      {"Selu", 1, "alpha gamma", composed<scaled_elu>},
      {"Shrink", 1, "bias lambd", composed<shrink>},
      {"Sigmoid", 1, "", unary<sigmoid>},
      {"Sign", 1, "", unary<sign>},
      {"Sin", 1, "", unary<sin>},
      {"Sinh", 1, "", unary<sinh>},
      {"Softplus", 1, "", [](const Call& c) -> Values { return {nn::softplus(c[0])}; }},
      {"Softsign", 1, "", composed<softsign>},
      {"Sqrt", 1, "", unary<sqrt>},
      {"Sub", 2, "", binary<operator- >},
      {"Sum", 1, "", variadic<operator+ >},
      {"SwiGLU", 2, "alpha", composed<gated<swish>>},
      {"Swish", 1, "alpha", composed<swish>},
      {"Tan", 1, "", unary<tan>},
      {"Tanh", 1, "", unary<tanh>},
      {"ThresholdedRelu", 1, "alpha",
       [](const Call& c) -> Values { return {where(c[0] > c.real("alpha", 1), c[0], 0)}; }},
      {"Where", 3, "", run_where},
      {"Xor", 2, "", binary<operator^ >},
  };
}

}  // namespace ebb::detail::onnx
