// special::function on Pack<T>. Include this in place of math.inl.
//
// Each function has a vector form for its usual arguments. The C library takes the other lanes, so a result never
// depends on its neighbours. It takes all lanes where the instruction set has no fused multiply-add.
// tests/tensor/accuracy_test.cpp holds them to the bounds that docs/tensors.md states.

#include <ebb/tensor/cpu/simd/math.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {

template <class V>
using LaneOf = typename V::Lanes::value_type;

template <MapOp op, class T>
HWY_NOINLINE Pack<T> each_lane(Pack<T> a, Pack<T> b) {
  auto values = a.lanes();
  const auto others = b.lanes();
  for (size_t i = 0; i < values.size(); ++i) values[i] = special::function<op>(values[i], others[i]);
  return Pack<T>::load(values.data());
}

template <class T, size_t kCount>
HWY_INLINE Pack<T> polynomial(Pack<T> x, const std::array<T, kCount>& from_highest) {
  Pack<T> sum(from_highest[0]);
#pragma GCC unroll 32
  for (size_t i = 1; i < kCount; ++i) sum = mul_add(sum, x, Pack<T>(from_highest[i]));
  return sum;
}

/// Computes f32 in f64, which leaves only the last rounding.
template <Pack<double> (*f)(Pack<double>, Pack<double>)>
HWY_INLINE Pack<float> in_double(Pack<float> a, Pack<float> b) {
  const Pack<double>::Tag wide;
  const hn::Rebind<float, Pack<double>::Tag> narrow;
  auto values = a.lanes();
  const auto others = b.lanes();
#pragma GCC unroll 2
  for (size_t i = 0; i < values.size(); i += Pack<double>::kLanes) {
    const Pack<double> result =
        f(hn::PromoteTo(wide, hn::LoadU(narrow, &values[i])), hn::PromoteTo(wide, hn::LoadU(narrow, &others[i])));
    hn::StoreU(hn::DemoteTo(narrow, result.raw), narrow, &values[i]);
  }
  return Pack<float>::load(values.data());
}

template <class T>
HWY_INLINE Pack<T> log1p(Pack<T> x) {
  using V = Pack<T>;
  const V sum = V(1) + x;
  const V lost = (x - (sum - V(1))) / sum;
  return select(sum == V(1), x, log(sum) + select(abs(lost) < V(1), lost, V(0)));
}

/// `moderate` where x is, and otherwise `factor` times e^x, in two steps so that it overflows no sooner than it must.
template <class T>
HWY_INLINE Pack<T> or_exponential(Pack<T> x, Pack<T> moderate, T factor) {
  using V = Pack<T>;
  const auto is_large = V(40) < x;
  if (hn::AllFalse(typename V::Tag(), is_large)) return moderate;
  const V root = exp(x * V(0.5));
  return select(is_large, root * V(factor) * root, moderate);
}

template <class T>
HWY_INLINE Pack<T> sin(Pack<T> x) {
  return select(x == Pack<T>(0), x, Pack<T>(hn::Sin(typename Pack<T>::Tag(), x.raw)));  // which keeps -0
}

template <class T>
HWY_INLINE Pack<T> asinh(Pack<T> x) {
  const Pack<T> one(1);
  return copy_sign(log1p(abs(x) + x * x / (one + sqrt(mul_add(x, x, one)))), x);
}

template <class T>
HWY_INLINE Pack<T> atan2(Pack<T> y, Pack<T> x) {
  using V = Pack<T>;
  const V angle = hn::Atan(typename V::Tag(), select(y == V(0), V(0), abs(y / x)).raw);
  return copy_sign(select(copy_sign(V(1), x) < V(0), V(std::numbers::pi_v<T>) - angle, angle), y);
}

/// For x >= 0. The polynomials interpolate (1 + 2x) e^(x²) erfc(x) at Chebyshev's points, in (x - 3) / (x + 3).
template <class T>
HWY_INLINE Pack<T> erfc_of_positive(Pack<T> x) {
  using V = Pack<T>;
  const V limit(sizeof(T) == 4 ? 10.5 : 27.5);  // where it has rounded to 0
  x = select(limit < x, limit, x);
  V scaled = (x - V(3)) / (x + V(3));
  if constexpr (sizeof(T) == 4) {
    scaled = polynomial<T, 10>(scaled, {-1.8601551e-4, 0.00218344053, 0.00219773276, -0.0240007334, 0.0683717823,
                                        -0.119221884, 0.129640348, -0.0475660059, -0.135620977, 1.2530081});
  } else {
    scaled = polynomial<T, 23>(
        scaled, {-4.18258251449267221e-9, -8.4340016556519746e-9,  3.28706816336942874e-8, 9.16516352984537837e-8,
                 -1.31133221697872456e-7, -6.04718003444415402e-7, 3.49088667855040958e-7, 3.46377989167188057e-6,
                 -7.27688696615789994e-7, -2.00965299535030067e-5, 4.94820186655647948e-6, 1.25098122243763878e-4,
                 -1.05159507120881833e-4, -7.79832032546475077e-4, 0.00188869031508911369, 0.00252939178766909222,
                 -0.0237705149145542663,  0.0683080273458418527,   -0.119273663415511788,  0.129645158702704428,
                 -0.0475622943534467093,  -0.135621106124580675,   1.25300805826972964});
  }
  scaled = scaled / mul_add(V(2), x, V(1));
  const V lost = mul_add(x, x, -(x * x));  // the exponential would magnify this rounding
  return exp(-(x * x)) * mul_add(-lost, scaled, scaled);
}

/// Below 1, the polynomials interpolate erf(x) / x in x².
template <class T>
HWY_INLINE Pack<T> erf(Pack<T> x) {
  using V = Pack<T>;
  V ratio;
  if constexpr (sizeof(T) == 4) {
    ratio = polynomial<T, 7>(
        x * x, {7.87587506e-5, -8.01686429e-4, 0.00518908742, -0.026854212, 0.112835947, -0.376126267, 1.12837917});
  } else {
    ratio = polynomial<T, 12>(
        x * x, {-7.79589882700214224e-10, 1.37200645467776856e-8, -1.62084838018717059e-7, 1.64474247033173624e-6,
                -1.49247369074196603e-5, 1.20552949048397079e-4, -8.54832597538969208e-4, 0.00522397760711642273,
                -0.0268661706432377704, 0.112837916709450063, -0.376126389031835404, 1.12837916709551257});
  }
  const V saturated(6);  // which keeps subnormals away, as they are slow on some processors
  const V tail = erfc_of_positive(select(saturated < abs(x), saturated, abs(x)));
  return select(abs(x) < V(1), x * ratio, copy_sign(V(1) - tail, x));
}

// These four have the accuracy for f32.

using Doubles = Pack<double>;

/// The exponent, and a series for the logarithm of the rest, which lies between √½ and √2. x is an f32.
HWY_INLINE Doubles wide_log2(Doubles x, Doubles /*unused*/) {
  using V = Doubles;
  const hn::RebindToUnsigned<V::Tag> whole;
  const auto raised = hn::BitCast(whole, (x * V(std::numbers::sqrt2)).raw);
  const V biased = hn::BitCast(V::Tag(), hn::Or(hn::ShiftRight<52>(raised), hn::BitCast(whole, V(0x1p52).raw)));
  const V exponent = biased - V(0x1p52 + 1023);
  const V rest = x * power_of_two(-exponent);
  const V s = (rest - V(1)) / (rest + V(1));
  const V series = polynomial<double, 7>(s * s, {2. / 13, 2. / 11, 2. / 9, 2. / 7, 2. / 5, 2. / 3, 2.});
  const V infinity(std::numeric_limits<double>::infinity());
  const V finite = mul_add(s * V(std::numbers::log2e), series, exponent);
  const V not_positive = select(x == V(0), -infinity, V(std::numeric_limits<double>::quiet_NaN()));
  return select(V(0) < x, select(x < infinity, finite, x), not_positive);
}

HWY_INLINE Doubles wide_log10(Doubles x, Doubles /*unused*/) {
  return wide_log2(x, x) * Doubles(std::numbers::ln2 / std::numbers::ln10);
}

HWY_INLINE Doubles wide_power(Doubles base, Doubles exponent) {
  using V = Doubles;
  const V limit(200);
  const V bits = exponent * wide_log2(base, base);
  const V bounded = select(limit < bits, limit, select(bits < -limit, -limit, bits));
  const V n = nearest_whole(bounded);
  return power_of_two(n) *
         polynomial<double, 9>((bounded - n) * V(std::numbers::ln2),
                               {1. / 40320, 1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 0.5, 1, 1});
}

/// Stirling's series, at |x| + 8 for small x, and reflected for negative x.
HWY_INLINE Doubles wide_log_gamma(Doubles x, Doubles /*unused*/) {
  using V = Doubles;
  const V size = abs(x);
  const auto is_small = size < V(8);
  V passed = size;
  for (int step = 1; step < 8; ++step) passed = passed * (size + V(step));
  const V z = select(is_small, size + V(8), size);
  const V inverse = V(1) / z;
  const V series = polynomial<double, 7>(
      inverse * inverse, {1. / 156, -691. / 360360, 1. / 1188, -1. / 1680, 1. / 1260, -1. / 360, 1. / 12});
  constexpr double kLogRootTwoPi = 0.91893853320467274178;
  V result =
      (z - V(0.5)) * log(z) - z + mul_add(series, inverse, V(kLogRootTwoPi)) - log(select(is_small, passed, V(1)));
  result = select(abs(size - V(1.5)) == V(0.5), V(0), result);
  if (hn::AllFalse(V::Tag(), x < V(0))) return result;
  const V pi(std::numbers::pi);
  const V sine = sin(pi * (x - V(hn::Round(x.raw))));
  return select(x < V(0), log(pi / abs(x * sine)) - result, result);
}

/// For a finite exponent.
HWY_INLINE Pack<float> power(Pack<float> base, Pack<float> exponent) {
  using V = Pack<float>;
  const V size = select(exponent == V(0), V(1), in_double<wide_power>(abs(base), exponent));
  const V half = exponent * V(0.5);
  const V whole = select(V(hn::Floor(half.raw)) == half, size, copy_sign(size, base));
  const auto has_no_root = hn::And(base < V(0), V(-std::numeric_limits<float>::infinity()) < base);
  return select(V(hn::Floor(exponent.raw)) == exponent, whole,
                select(has_no_root, V(std::numeric_limits<float>::quiet_NaN()), size));
}

/// The three kinds of division with a remainder, which a fused multiply-add finds exactly.
template <MapOp op, class T>
HWY_INLINE Pack<T> divide(Pack<T> a, Pack<T> b) {
  using V = Pack<T>;
  const V near = mul_add(-V(hn::Floor((abs(a) / abs(b)).raw)), abs(b), abs(a));
  const V rest = copy_sign(select(near < V(0), near + abs(b), near), a);
  const auto borrows = rest * copy_sign(V(1), b) < V(0);
  if constexpr (op == MapOp::fmod) return rest;
  if constexpr (op == MapOp::remainder) return select(borrows, rest + b, rest);
  return copy_sign(V(hn::Round(((a - rest) / b).raw)) - select(borrows, V(1), V(0)), a / b);
}

// NOLINTBEGIN(readability-function-cognitive-complexity): this is a table

template <MapOp op, class T>
HWY_INLINE Pack<T> function(Pack<T> a, Pack<T> b) {
  using V = Pack<T>;
  [[maybe_unused]] const typename V::Tag tag;
  constexpr bool kIsSingle = sizeof(T) == 4;
  [[maybe_unused]] constexpr bool kDivides = op == MapOp::fmod || op == MapOp::remainder || op == MapOp::floor_divide;
  [[maybe_unused]] constexpr T kLargest = std::numeric_limits<T>::max();
  [[maybe_unused]] constexpr T kLargestAngle = 30'000;
  [[maybe_unused]] const V nan(std::numeric_limits<T>::quiet_NaN());
  [[maybe_unused]] constexpr T kSquarable = 1e15;
  [[maybe_unused]] const V one(1);
  [[maybe_unused]] const V half(0.5);
  // The vector form holds where `size` is at most `limit`.
  [[maybe_unused]] const auto up_to = [&](V size, T limit, V usual) HWY_ATTR {
    const auto is_usual = size <= V(limit);
    return hn::AllTrue(tag, is_usual) ? usual : select(is_usual, usual, each_lane<op>(a, b));
  };
  // clang-format off
  if constexpr (!HWY_NATIVE_FMA) return each_lane<op>(a, b);
  else if constexpr (op == MapOp::sin) return up_to(abs(a), kLargestAngle, sin(a));
  else if constexpr (op == MapOp::cos) return up_to(abs(a), kLargestAngle, hn::Cos(tag, a.raw));
  else if constexpr (op == MapOp::tan) return up_to(abs(a), kLargestAngle, sin(a) / V(hn::Cos(tag, a.raw)));
  else if constexpr (op == MapOp::asin) return select(abs(a) <= one, V(hn::Asin(tag, a.raw)), nan);
  else if constexpr (op == MapOp::acos) return select(abs(a) <= one, V(hn::Acos(tag, a.raw)), nan);
  else if constexpr (op == MapOp::atan) return up_to(abs(a), kLargest, hn::Atan(tag, a.raw));
  else if constexpr (op == MapOp::atan2) return up_to(abs(a) + abs(b), kLargest, atan2(a, b));
  else if constexpr (op == MapOp::log1p) return log1p(a);
  else if constexpr (op == MapOp::expm1) return or_exponential<T>(a, copy_sign(moderate_expm1(select(a < V(-40), V(-40), a)), a), 1);
  else if constexpr (op == MapOp::sinh) {
    const V grown = moderate_expm1(abs(a));
    return copy_sign(or_exponential<T>(abs(a), half * (grown + grown / (grown + one)), 0.5), a);
  } else if constexpr (op == MapOp::cosh) {
    const V grown = moderate_expm1(abs(a)) + one;
    return or_exponential<T>(abs(a), mul_add(half, grown, half / grown), 0.5);
  } else if constexpr (op == MapOp::asinh) return up_to(abs(a), kSquarable, asinh(a));
  else if constexpr (op == MapOp::acosh) return up_to(a, kSquarable, select(a < one, nan, log1p(a - one + sqrt((a - one) * (a + one)))));
  else if constexpr (op == MapOp::atanh) return copy_sign(half * log1p(V(2) * abs(a) / (one - abs(a))), a);
  else if constexpr (op == MapOp::erf) return erf(a);
  else if constexpr (op == MapOp::erfc) {
    const V tail = erfc_of_positive(abs(a));
    return select(a < V(0), V(2) - tail, tail);
  } else if constexpr (op == MapOp::hypot) {
    const V sum = abs(a) + abs(b);
    return up_to(select(sum == V(0), sum, sum + one / sum), kSquarable, sqrt(mul_add(a, a, b * b)));
  } else if constexpr (op == MapOp::floor) return hn::Floor(a.raw);
  else if constexpr (op == MapOp::ceil) return hn::Ceil(a.raw);
  else if constexpr (op == MapOp::trunc) return hn::Trunc(a.raw);
  else if constexpr (op == MapOp::round) return hn::Round(a.raw);
  else if constexpr (op == MapOp::log2 && kIsSingle) return in_double<wide_log2>(a, b);
  else if constexpr (op == MapOp::log10 && kIsSingle) return in_double<wide_log10>(a, b);
  else if constexpr (op == MapOp::lgamma && kIsSingle) return up_to(abs(a), kLargest, in_double<wide_log_gamma>(a, b));
  else if constexpr (op == MapOp::pow && kIsSingle) return up_to(abs(b), kLargest, power(a, b));
  else if constexpr (kDivides) return up_to(abs(a / b) + V(0) * b, 0x1p21, divide<op>(a, b));
  else return each_lane<op>(a, b);
  // clang-format on
}

// NOLINTEND(readability-function-cognitive-complexity)

}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
