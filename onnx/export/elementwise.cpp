#include <ebb/onnx/export/translation.hpp>
#include <numbers>

namespace ebb::detail::onnx {
namespace {

constexpr double kPi = std::numbers::pi;

/// The operands of an elementwise operation in one dtype. One that is left out stands for the constant.
struct Formula {
  explicit Formula(const Step& given) : step(given), dtype(given.dtype()) {
    const size_t first = step.node().op == "where" ? 1 : 0;
    const bool compares = dtype == DType::boolean;
    for (size_t i = first; i < step.node().inputs.size(); ++i) {
      if (compares && step.has(i)) dtype = computed(step.input(i).dtype);
    }
    if (dtype == DType::f16 && !fits_f16(first)) dtype = DType::f32;
    if (element_size(dtype) == 1 && !step.node().op.starts_with("bitwise")) dtype = DType::i32;
    for (size_t i = 0; i < step.node().inputs.size(); ++i) {
      const Symbol own = step.has(i) ? step[i] : step.number("constant", dtype);
      *std::array{&a, &b, &c}.at(i) = i < first ? own : cast(own, dtype);
    }
  }

  /// Ebb keeps the precision of a constant or a factor, which may be far outside the range of f16.
  bool fits_f16(size_t first) const {
    for (size_t i = first; i < step.node().inputs.size(); ++i) {
      if (step.has(i) && step.input(i).dtype != DType::f16) return false;
    }
    const double size = std::abs(step.if_fixed("constant").value_or(1e9).real());
    return size == 0 || std::isinf(size) || (size > 1e-4 && size < 6e4);
  }

  /// An operand that ONNX takes as an attribute, if it is the constant.
  std::optional<double> setting(size_t index) const {
    const std::optional<Scalar> number = step.has(index) ? std::nullopt : step.if_fixed("constant");
    return number ? std::optional(number->real()) : std::nullopt;
  }
  bool is_real() const { return is_floating_point(dtype); }

  const Step& step;
  DType dtype;
  Symbol a{}, b{}, c{};
};

Symbol of(std::string_view op_type, const Symbol& x) { return emit(op_type, {x}); }

/// These two keep their digits near 0.
Symbol log_of_one_plus(const Symbol& x) {
  const Symbol sum = x + 1;
  return where(is_equal(sum, 1), x, where(x < 1, of("Log", sum) * (x / (sum - 1)), of("Log", sum)));
}
Symbol exp_less_one(const Symbol& x) { return of("Tanh", x * 0.5) * (of("Exp", x) + 1); }

Symbol share_of(const Symbol& cost, const Symbol& share) {
  return share * where(is_equal(share, 0) & of("IsInf", cost), 0, cost);
}

/// With the sign of the dividend, and of the divisor.
Symbol truncated_rest(const Symbol& a, const Symbol& b) {
  return is_floating_point(a.dtype) ? emit("Mod", {a, b}, {{"fmod", 1}}) : a - a / b * b;
}
Symbol floored_rest(const Symbol& a, const Symbol& b) {
  if (!is_floating_point(a.dtype)) return emit("Mod", {a, b});
  const Symbol rest = truncated_rest(a, b);
  return where(rest * of("Sign", b) < 0, rest + b, rest);
}
Symbol floored_quotient(const Symbol& a, const Symbol& b) {
  const Symbol quotient = (a - floored_rest(a, b)) / b;
  return is_floating_point(a.dtype) ? where(is_equal(b, 0), a / b, of("Round", quotient)) : quotient;
}

Symbol arc_tangent(const Formula& f) {
  const Symbol angle = where(is_equal(f.a, 0), 0, of("Atan", f.a / f.b));
  return where(f.b < 0, where(f.a < 0, angle - kPi, angle + kPi), angle);
}

Symbol hypotenuse(const Formula& f) {
  const Symbol larger = emit("Max", {of("Abs", f.a), of("Abs", f.b)});
  const Symbol ratio = emit("Min", {of("Abs", f.a), of("Abs", f.b)}) / larger;
  return where((0 < larger) & !of("IsInf", larger), larger * of("Sqrt", ratio * ratio + 1), larger);
}

Symbol clamped(const Formula& f) {
  const auto is_number = [&](size_t index) { return !f.step.has(index) || f.step.rank(index) == 0; };
  return is_number(1) && is_number(2) ? emit("Clip", {f.a, f.b, f.c}) : emit("Min", {emit("Max", {f.a, f.b}), f.c});
}

Symbol leaky(const Formula& f) {
  const std::optional<double> slope = f.setting(1);
  return slope ? emit("LeakyRelu", {f.a}, {{"alpha", *slope}}) : where(0 < f.a, f.a, f.a * f.b);
}

Symbol exponential_unit(const Formula& f) {
  const std::optional<double> alpha = f.setting(1);
  return alpha ? emit("Elu", {f.a}, {{"alpha", *alpha}}) : where(0 < f.a, f.a, f.b * exp_less_one(f.a));
}

Symbol soft_plus(const Formula& f) {
  const bool is_plain = f.setting(1) == 1.0;
  const Symbol scaled = is_plain ? f.a : f.a * f.b;
  return where(f.c < scaled, f.a, is_plain ? of("Softplus", scaled) : of("Softplus", scaled) / f.b);
}

Symbol bernoulli_cost(const Formula& f) {
  constexpr double kLeastLog = -100;
  return (f.b - 1) * emit("Max", {log_of_one_plus(-f.a), kLeastLog}) - f.b * emit("Max", {of("Log", f.a), kLeastLog});
}

Symbol add_in_logs(const Formula& f) {
  const Symbol largest = emit("Max", {f.a, f.b, f.c});
  return largest + of("Log", of("Exp", f.a - largest) + of("Exp", f.b - largest) + of("Exp", f.c - largest));
}

Symbol bitwise(std::string_view name, const Formula& f) {
  return emit(f.dtype == DType::boolean ? std::string(name) : text_of("Bitwise", name), {f.a, f.b});
}

/// ONNX shifts only unsigned integers.
Symbol shifted(const Formula& f, bool is_left) {
  const Symbol factor = emit("Pow", {2, emit("Clip", {cast(f.b, DType::i64), 0, 62})});
  const Symbol x = cast(f.a, DType::i64);
  return is_left ? x * factor : floored_quotient(x, factor);
}

using Rule = Symbol (*)(const Formula&);

std::map<std::string_view, Rule> activation_formulas() {
  using F = const Formula&;
  return {
      {"elu", exponential_unit},
      {"gelu_tanh", [](F f) { return emit("Gelu", {f.a}, {{"approximate", "tanh"}}); }},
      {"hardsigmoid", [](F f) { return emit("HardSigmoid", {f.a}, {{"alpha", 1.0 / 6}, {"beta", 0.5}}); }},
      {"leaky_relu", leaky},
      {"logsigmoid", [](F f) { return -of("Softplus", -f.a); }},
      {"relu", [](F f) { return f.is_real() ? of("Relu", f.a) : emit("Max", {f.a, 0}); }},
      {"relu6", [](F f) { return emit("Clip", {f.a, 0, 6}); }},
      {"silu", [](F f) { return f.a * of("Sigmoid", f.a); }},
      {"softplus", soft_plus},
      {"binary_cross_entropy", bernoulli_cost},
      {"binary_cross_entropy_with_logits",
       [](F f) {
         return (f.b + f.c) * of("Softplus", -of("Abs", f.a)) + share_of(of("Abs", f.a), where(f.a < 0, f.b, f.c));
       }},
      {"huber", [](F f) { return where(of("Abs", f.a) < f.b, f.a * f.a * 0.5, f.b * (of("Abs", f.a) - f.b * 0.5)); }},
      {"share_of", [](F f) { return share_of(f.a, f.b); }},
  };
}

std::map<std::string_view, Rule> arithmetic_formulas() {
  using F = const Formula&;
  return {
      {"addcmul", [](F f) { return f.a + f.b * f.c; }},
      {"angle", [](F f) { return where(f.a < 0, kPi, where(0 <= f.a, 0, f.a)); }},
      {"atan2", arc_tangent},
      {"bitwise_and", [](F f) { return bitwise("And", f); }},
      {"bitwise_left_shift", [](F f) { return shifted(f, true); }},
      {"bitwise_or", [](F f) { return bitwise("Or", f); }},
      {"bitwise_right_shift", [](F f) { return shifted(f, false); }},
      {"bitwise_xor", [](F f) { return bitwise("Xor", f); }},
      {"clamp", clamped},
      {"erfc", [](F f) { return 1 - of("Erf", f.a); }},
      {"expm1", [](F f) { return exp_less_one(f.a); }},
      {"floor_divide", [](F f) { return floored_quotient(f.a, f.b); }},
      {"fmod", [](F f) { return truncated_rest(f.a, f.b); }},
      {"hypot", hypotenuse},
      {"lerp", [](F f) { return where(of("Abs", f.c) < 0.5, f.a + (f.b - f.a) * f.c, f.b + (f.b - f.a) * (f.c - 1)); }},
      {"log10", [](F f) { return of("Log", f.a) / std::numbers::ln10; }},
      {"log1p", [](F f) { return log_of_one_plus(f.a); }},
      {"log2", [](F f) { return of("Log", f.a) / std::numbers::ln2; }},
      {"logaddexp3", add_in_logs},
      {"nan_to_num",
       [](F f) { return where(of("IsNaN", f.a), f.b, where(of("IsInf", f.a), of("Sign", f.a) * f.c, f.a)); }},
      {"ne", [](F f) { return !is_equal(f.a, f.b); }},
      {"remainder", [](F f) { return floored_rest(f.a, f.b); }},
      {"rsqrt", [](F f) { return of("Reciprocal", of("Sqrt", f.a)); }},
      {"sign", [](F f) { return f.is_real() ? where(of("IsNaN", f.a), 0, of("Sign", f.a)) : of("Sign", f.a); }},
      {"trunc", [](F f) { return where(f.a < 0, of("Ceil", f.a), of("Floor", f.a)); }},
  };
}

/// Those that ONNX has as they are.
constexpr auto kSameOperators = std::to_array<std::pair<const char*, const char*>>({
    {"abs", "Abs"},        {"acos", "Acos"},         {"acosh", "Acosh"}, {"add", "Add"},     {"asin", "Asin"},
    {"asinh", "Asinh"},    {"atan", "Atan"},         {"atanh", "Atanh"}, {"ceil", "Ceil"},   {"cos", "Cos"},
    {"cosh", "Cosh"},      {"div", "Div"},           {"eq", "Equal"},    {"erf", "Erf"},     {"exp", "Exp"},
    {"floor", "Floor"},    {"ge", "GreaterOrEqual"}, {"gelu", "Gelu"},   {"gt", "Greater"},  {"hardswish", "HardSwish"},
    {"le", "LessOrEqual"}, {"log", "Log"},           {"lt", "Less"},     {"maximum", "Max"}, {"minimum", "Min"},
    {"mish", "Mish"},      {"mul", "Mul"},           {"neg", "Neg"},     {"pow", "Pow"},     {"round", "Round"},
    {"selu", "Selu"},      {"sigmoid", "Sigmoid"},   {"sin", "Sin"},     {"sinh", "Sinh"},   {"sqrt", "Sqrt"},
    {"sub", "Sub"},        {"tan", "Tan"},           {"tanh", "Tanh"},   {"where", "Where"},
});

}  // namespace

Translators elementwise_translators() {
  Translators all;
  for (const auto& [name, op_type] : kSameOperators) {
    all[name] = [own = op_type](const Step& step) {
      const Formula f(step);
      return emit(own, {f.a, f.b, f.c});
    };
  }
  for (const auto family : {activation_formulas, arithmetic_formulas}) {
    for (const auto& [name, rule] : family()) all[name] = [own = rule](const Step& step) { return own(Formula(step)); };
  }
  return all;
}

}  // namespace ebb::detail::onnx
