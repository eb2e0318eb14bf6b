// The arithmetic of the elementwise primitives, written once for any value type V: SIMD lanes, a plain number, or
// a symbol that writes a kernel's source.
//
// A backend includes this file inside a namespace of its own, once for each instruction set, after primitives.hpp and
// special.hpp. It supplies EBB_FORMULA (the function attributes) and, for V: operators, comparisons, select, abs, exp,
// one_plus_exp, log, sqrt, tanh, the type LaneOf<V>, and function<op>(a, b), which is special::function for each lane.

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
    return V(0.5) * function<MapOp::erfc>(-z, z);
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

/// Both keep NaN.
template <class V>
EBB_FORMULA V smaller(V a, V b) {
  return select(a == a, select(a <= b, a, b), a);  // NOLINT(misc-redundant-expression)
}
template <class V>
EBB_FORMULA V larger(V a, V b) {
  return select(a == a, select(b <= a, a, b), a);  // NOLINT(misc-redundant-expression)
}

/// For a whole exponent from -3 to 3, which is not negative for integers.
template <class V>
EBB_FORMULA V whole_power(V x, V exponent) {
  const V one(1);
  const V count = abs(exponent);
  const V product = select(count < one, one, x) * select(one < count, x, one) * select(V(2) < count, x, one);
  if constexpr (std::floating_point<LaneOf<V>>) return select(exponent < V(0), one / product, product);
  return product;
}

template <class V>
EBB_FORMULA V between_0_and_6(V x) {
  return select(x < V(0), V(0), select(V(6) < x, V(6), x));
}

template <class V>
EBB_FORMULA V exponential_unit(V x, V alpha) {
  const V below = select(V(0) < x, V(0), x);
  return select(V(0) < x, x, alpha * function<MapOp::expm1>(below, below));
}

/// log(1 + e^x)
template <class V>
EBB_FORMULA V soft_relu(V x) {
  const V small = exp(-abs(x));
  return select(V(0) < x, x, V(0)) + function<MapOp::log1p>(small, small);
}

/// Going from the nearer end makes both exact.
template <class V>
EBB_FORMULA V interpolate(V from, V to, V weight) {
  const auto is_near_start = abs(weight) < V(0.5);
  return select(is_near_start, from, to) + (to - from) * select(is_near_start, weight, weight - V(1));
}

template <class V>
EBB_FORMULA auto is_infinite(V x) {
  return abs(x) == V(std::numeric_limits<LaneOf<V>>::infinity());
}

/// Infinities become `bound`, with their sign.
template <class V>
EBB_FORMULA V made_finite(V x, V for_nan, V bound) {
  const V bounded = select(is_infinite(x), select(x < V(0), -bound, bound), x);
  return select(x == x, bounded, for_nan);  // NOLINT(misc-redundant-expression)
}

template <class V>
EBB_FORMULA V bernoulli_cost(V chance, V target) {
  const V least(kLeastLog);
  return (target - V(1)) * larger(function<MapOp::log1p>(-chance, chance), least) - target * larger(log(chance), least);
}

/// A share of 0 makes even an infinite cost count for nothing.
template <class V>
EBB_FORMULA V share_of(V cost, V share) {
  return share * select(share == V(0), select(is_infinite(cost), V(0), cost), cost);
}

/// positive × log(1 + e^-x) + negative × log(1 + e^x)
template <class V>
EBB_FORMULA V logistic_loss(V x, V positive, V negative) {
  return (positive + negative) * soft_relu(-abs(x)) + share_of(abs(x), select(x < V(0), positive, negative));
}

template <class V>
EBB_FORMULA V logistic_slope(V x, V positive, V negative) {
  const V small = exp(-abs(x));
  return select(x < V(0), negative * small - positive, negative - positive * small) / (V(1) + small);
}

/// log(e^a + e^b + e^c), of finite numbers.
template <class V>
EBB_FORMULA V add_in_logs(V a, V b, V c) {
  const V largest = larger(larger(a, b), c);
  return largest + log(exp(a - largest) + exp(b - largest) + exp(c - largest));
}

// NOLINTBEGIN(readability-function-cognitive-complexity): this is a table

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
  else if constexpr (op == MapOp::minimum) return smaller(a, b);
  else if constexpr (op == MapOp::maximum) return larger(a, b);
  else if constexpr (op == MapOp::clamp) return smaller(larger(a, b), c);
  else if constexpr (op == MapOp::whole_pow) return whole_power(a, b);
  else if constexpr (op == MapOp::leaky_relu) return select(zero < a, a, a * b);
  else if constexpr (op == MapOp::addcmul) return a + b * c;
  else if constexpr (op == MapOp::gelu) return a * normal_cdf(a);
  else if constexpr (op == MapOp::gelu_grad) return a * (normal_cdf(b) + b * exp(V(-0.5) * b * b) * V(kNormalPeak));
  else if constexpr (op == MapOp::gelu_tanh) return a * gelu_gate(a);
  else if constexpr (op == MapOp::gelu_tanh_grad) return a * gelu_tanh_slope(b);
  else if constexpr (op == MapOp::silu) return a / one_plus_exp(-a);
  else if constexpr (op == MapOp::silu_grad) return a * silu_slope(b);
  else if constexpr (op == MapOp::leaky_relu_grad) return select(zero < b, a, a * c);
  else if constexpr (op == MapOp::relu6) return between_0_and_6(a);
  else if constexpr (op == MapOp::relu6_grad) return select(b <= zero, zero, select(V(6) <= b, zero, a));
  else if constexpr (op == MapOp::hardsigmoid) return between_0_and_6(a + V(3)) / V(6);
  else if constexpr (op == MapOp::hardsigmoid_grad) return select(abs(b) < V(3), a / V(6), zero);
  else if constexpr (op == MapOp::hardswish) return a * (between_0_and_6(a + V(3)) / V(6));
  else if constexpr (op == MapOp::hardswish_grad) return select(b <= V(-3), zero, select(b < V(3), a * (b / V(3) + V(0.5)), a));
  else if constexpr (op == MapOp::elu) return exponential_unit(a, b);
  else if constexpr (op == MapOp::elu_grad) return select(zero < b, a, a * c * exp(b));
  else if constexpr (op == MapOp::selu) return V(kSeluScale) * exponential_unit(a, V(kSeluAlpha));
  else if constexpr (op == MapOp::logsigmoid) return -soft_relu(-a);
  else if constexpr (op == MapOp::softplus) return select(c < a * b, a, soft_relu(a * b) / b);  // (x, beta, threshold)
  else if constexpr (op == MapOp::mish) return a * tanh(soft_relu(a));
  else if constexpr (op == MapOp::lerp) return interpolate(a, b, c);
  else if constexpr (op == MapOp::nan_to_num) return made_finite(a, b, c);
  else if constexpr (op == MapOp::huber) return select(abs(a) < b, V(0.5) * a * a, b * (abs(a) - V(0.5) * b));
  else if constexpr (op == MapOp::binary_cross_entropy) return bernoulli_cost(a, b);
  else if constexpr (op == MapOp::share_of) return share_of(a, b);
  else if constexpr (op == MapOp::logistic_loss) return logistic_loss(a, b, c);
  else if constexpr (op == MapOp::logistic_slope) return logistic_slope(a, b, c);
  else if constexpr (op == MapOp::logaddexp3) return add_in_logs(a, b, c);
  else if constexpr (op == MapOp::angle) return select(a < zero, V(std::numbers::pi), select(zero <= a, zero, a));
  else return function<op>(a, b);
  // clang-format on
}

// NOLINTEND(readability-function-cognitive-complexity)
