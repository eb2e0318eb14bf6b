// The arithmetic of the elementwise primitives, written once for any value type V: SIMD lanes or a plain number.
//
// A backend includes this file inside a namespace of its own, once for each instruction set, after primitives.hpp and
// special.hpp. It supplies EBB_FORMULA (the function attributes) and, for V: operators, comparisons, select, abs, exp,
// one_plus_exp, log, sqrt, tanh, the type LaneOf<V>, and each_lane(f, a, b), which applies a function of two plain
// numbers.

/// The standard normal distribution function. In f32 by Abramowitz and Stegun's formula 7.1.26, within 1e-7.
template <class V>
EBB_FORMULA V normal_cdf(V x) {
  const V z = x * V(std::numbers::sqrt2 / 2);
  if constexpr (std::same_as<LaneOf<V>, float>) {
    const V t = V(1) / (V(1) + V(0.3275911F) * abs(z));
    const V series =
        V(0.254829592F) + t * (V(-0.284496736F) + t * (V(1.421413741F) + t * (V(-1.453152027F) + t * V(1.061405429F))));
    const V tail = V(0.5) * t * series * exp(-z * z);
    return select(z < V(0), tail, V(1) - tail);
  } else {
    return V(0.5) * each_lane([](double value, double /*unused*/) { return std::erfc(-value); }, z, z);
  }
}

/// The tanh form of GELU is x sigmoid(kGeluLinear x + kGeluCubic x³).
template <class V>
EBB_FORMULA V gelu_gate(V x) {
  return V(1) / one_plus_exp(x * (V(-kGeluLinear) - V(kGeluCubic) * x * x));
}

template <class V>
EBB_FORMULA V gelu_tanh_slope(V x) {
  const V gate = gelu_gate(x);
  const V bump = x * gate * (V(1) - gate);  // 0 far out, where x² may be infinite
  return gate + bump * V(kGeluLinear) + bump * x * (V(3 * kGeluCubic) * x);
}

template <class V>
EBB_FORMULA V silu_slope(V x) {
  const V gate = V(1) / one_plus_exp(-x);
  return gate * (V(1) + x * (V(1) - gate));
}

// NOLINTBEGIN(readability-function-cognitive-complexity): these are tables

/// The formulas that have no vector form.
template <MapOp op, class T>
EBB_FORMULA T lane_formula(T a, [[maybe_unused]] T b) {
  // clang-format off
  if constexpr (op == MapOp::pow) return special::power(a, b);
  else if constexpr (op == MapOp::sin) return std::sin(a);
  else if constexpr (op == MapOp::cos) return std::cos(a);
  else if constexpr (op == MapOp::tan) return std::tan(a);
  else if constexpr (op == MapOp::asin) return std::asin(a);
  else if constexpr (op == MapOp::acos) return std::acos(a);
  else if constexpr (op == MapOp::atan) return std::atan(a);
  else if constexpr (op == MapOp::sinh) return std::sinh(a);
  else if constexpr (op == MapOp::cosh) return std::cosh(a);
  else if constexpr (op == MapOp::asinh) return std::asinh(a);
  else if constexpr (op == MapOp::acosh) return std::acosh(a);
  else if constexpr (op == MapOp::atanh) return std::atanh(a);
  else if constexpr (op == MapOp::erf) return std::erf(a);
  else if constexpr (op == MapOp::erfc) return std::erfc(a);
  else if constexpr (op == MapOp::log1p) return std::log1p(a);
  else if constexpr (op == MapOp::expm1) return std::expm1(a);
  else if constexpr (op == MapOp::log2) return std::log2(a);
  else if constexpr (op == MapOp::log10) return std::log10(a);
  else if constexpr (op == MapOp::floor) return std::floor(a);
  else if constexpr (op == MapOp::ceil) return std::ceil(a);
  else if constexpr (op == MapOp::trunc) return std::trunc(a);
  else if constexpr (op == MapOp::round) return std::nearbyint(a);
  else if constexpr (op == MapOp::lgamma) return special::log_gamma(a);
  else if constexpr (op == MapOp::digamma) return special::digamma(a);
  else if constexpr (op == MapOp::trigamma) return special::trigamma(a);
  else if constexpr (op == MapOp::atan2) return std::atan2(a, b);
  else if constexpr (op == MapOp::remainder) return special::floored_remainder(a, b);
  else if constexpr (op == MapOp::fmod) return special::truncated_remainder(a, b);
  else if constexpr (op == MapOp::floor_divide) return special::floored_quotient(a, b);
  else if constexpr (op == MapOp::bitwise_and) return a & b;
  else if constexpr (op == MapOp::bitwise_or) return a | b;
  else if constexpr (op == MapOp::bitwise_xor) return a ^ b;
  else if constexpr (op == MapOp::bitwise_left_shift) return special::shift_left(a, b);
  else if constexpr (op == MapOp::bitwise_right_shift) return special::shift_right(a, b);
  else static_assert(sizeof(T) == 0, "this MapOp has no formula");
  // clang-format on
}

template <MapOp op, class V>
EBB_FORMULA V formula(V a, [[maybe_unused]] V b, [[maybe_unused]] V c) {
  [[maybe_unused]] const V zero(0);
  [[maybe_unused]] const V one(1);
  // clang-format off
  if constexpr (op == MapOp::neg) return -a;
  else if constexpr (op == MapOp::abs) return abs(a);
  else if constexpr (op == MapOp::sign) return select(zero < a, one, select(a < zero, -one, zero));
  else if constexpr (op == MapOp::relu) return select(a < zero, zero, a);  // keeps NaN
  else if constexpr (op == MapOp::exp) return exp(a);
  else if constexpr (op == MapOp::log) return log(a);
  else if constexpr (op == MapOp::sqrt) return sqrt(a);
  else if constexpr (op == MapOp::tanh) return tanh(a);
  else if constexpr (op == MapOp::sigmoid) return one / one_plus_exp(-a);
  else if constexpr (op == MapOp::add) return a + b;
  else if constexpr (op == MapOp::sub) return a - b;
  else if constexpr (op == MapOp::mul) return a * b;
  else if constexpr (op == MapOp::div) return a / b;
  else if constexpr (op == MapOp::eq) return select(a == b, one, zero);
  else if constexpr (op == MapOp::ne) return select(a == b, zero, one);
  else if constexpr (op == MapOp::lt) return select(a < b, one, zero);
  else if constexpr (op == MapOp::le) return select(a <= b, one, zero);
  else if constexpr (op == MapOp::gt) return select(b < a, one, zero);
  else if constexpr (op == MapOp::ge) return select(b <= a, one, zero);
  else if constexpr (op == MapOp::where) return select(a == zero, c, b);
  else if constexpr (op == MapOp::relu_grad) return select(b <= zero, zero, a);
  else if constexpr (op == MapOp::tanh_grad) return a * (one - b * b);
  else if constexpr (op == MapOp::sigmoid_grad) return a * (one - b) * b;
  else if constexpr (op == MapOp::rsqrt) return one / sqrt(a);
  else if constexpr (op == MapOp::minimum) return select(a == a, select(a <= b, a, b), a);  // NOLINT(misc-redundant-expression)
  else if constexpr (op == MapOp::maximum) return select(a == a, select(b <= a, a, b), a);  // NOLINT(misc-redundant-expression)
  else if constexpr (op == MapOp::leaky_relu) return select(zero < a, a, a * b);
  else if constexpr (op == MapOp::addcmul) return a + b * c;
  else if constexpr (op == MapOp::gelu) return a * normal_cdf(a);
  else if constexpr (op == MapOp::gelu_grad) return a * (normal_cdf(b) + b * exp(V(-0.5) * b * b) * V(kNormalPeak));
  else if constexpr (op == MapOp::gelu_tanh) return a * gelu_gate(a);
  else if constexpr (op == MapOp::gelu_tanh_grad) return a * gelu_tanh_slope(b);
  else if constexpr (op == MapOp::silu) return a / one_plus_exp(-a);
  else if constexpr (op == MapOp::silu_grad) return a * silu_slope(b);
  else return each_lane([](LaneOf<V> x, LaneOf<V> y) { return lane_formula<op>(x, y); }, a, b);
  // clang-format on
}

// NOLINTEND(readability-function-cognitive-complexity)
