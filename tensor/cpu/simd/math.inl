// The most common functions on Pack<T>. They hold over the whole range, with infinities and NaN.
// Include this in place of pack.inl.

#include <ebb/tensor/cpu/simd/pack.inl>

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {

template <class T>
HWY_INLINE Pack<T> abs(Pack<T> x) {
  return hn::Abs(x.raw);
}

template <class T>
HWY_INLINE Pack<T> sqrt(Pack<T> x) {
  // Highway's one-lane square root is an approximation.
  if constexpr (Pack<T>::kLanes == 1) {
    return Pack<T>(std::sqrt(x.lanes()[0]));
  } else {
    return hn::Sqrt(x.raw);
  }
}

/// 2^n for a whole n within the normal range.
template <class T>
HWY_INLINE Pack<T> power_of_two(Pack<T> n) {
  using Limits = std::numeric_limits<T>;
  using Tag = typename Pack<T>::Tag;
  // The sum has the biased exponent in its lowest bits.
  const Pack<T> biased = n + Pack<T>(1 / Limits::epsilon() + T(Limits::max_exponent - 1));
  return hn::BitCast(Tag(), hn::ShiftLeft<Limits::digits - 1>(hn::BitCast(hn::RebindToUnsigned<Tag>(), biased.raw)));
}

/// The nearest whole number, for small x: the first sum has no room for a fraction.
template <class T>
HWY_INLINE Pack<T> nearest_whole(Pack<T> x) {
  const Pack<T> shift(T(1.5) / std::numeric_limits<T>::epsilon());
  return (x + shift) - shift;
}

template <class T>
constexpr T inverse_factorial(int n) {
  double factorial = 1;
  for (int i = 2; i <= n; ++i) factorial *= i;
  return static_cast<T>(1 / factorial);
}

/// 1/k! + r/(k + 1)! + ..., up to the last term that counts for |r| <= ln(2) / 2.
template <int k, class T>
HWY_INLINE Pack<T> taylor_tail(Pack<T> r) {
  constexpr T kCoefficient = inverse_factorial<T>(k);
  if constexpr (k == (sizeof(T) == 4 ? 7 : 13)) {
    return Pack<T>(kCoefficient);
  } else {
    return mul_add(taylor_tail<k + 1>(r), r, Pack<T>(kCoefficient));
  }
}

/// Splits e^x into 2^n (1 + fraction), and returns the fraction.
template <class T>
HWY_INLINE Pack<T> split_exp(Pack<T> x, Pack<T>& n) {
  using V = Pack<T>;
  // ln 2 in two parts, the first short enough that n times it is exact.
  constexpr T kLn2Head = 355.0 / 512;
  constexpr auto kLn2Tail = static_cast<T>(-2.1219444005469058277e-4);
  n = nearest_whole(x * V(std::numbers::log2e_v<T>));
  const V r = mul_add(n, V(-kLn2Tail), mul_add(n, V(-kLn2Head), x));
  return mul_add(r * r, taylor_tail<2>(r), r);
}

template <class T>
HWY_INLINE Pack<T> exp(Pack<T> x) {
  using V = Pack<T>;
  const V limit(sizeof(T) == 4 ? 110 : 760);  // past overflow and underflow alike
  V n;
  const V fraction = split_exp(select(limit < x, limit, select(x < -limit, -limit, x)), n);
  // Two factors reach both the subnormals and infinity.
  const V half = nearest_whole(n * V(0.5));
  return (V(1) + fraction) * power_of_two(half) * power_of_two(n - half);
}

/// 1 + e^x, which is quicker than e^x: it needs no subnormals, and its reciprocal is 0 for all of the last octave.
template <class T>
HWY_INLINE Pack<T> one_plus_exp(Pack<T> x) {
  using V = Pack<T>;
  const V limit(std::numeric_limits<T>::max_exponent * std::numbers::ln2_v<T>);
  const V negligible(-40);
  V n;
  const V fraction = split_exp(select(limit < x, limit, select(x < negligible, negligible, x)), n);
  return mul_add(V(1) + fraction, power_of_two(n), V(1));
}

template <class T>
HWY_INLINE Pack<T> copy_sign(Pack<T> magnitude, Pack<T> sign) {
  return hn::CopySign(magnitude.raw, sign.raw);
}

/// e^x - 1, where e^x is well within the normal range.
template <class T>
HWY_INLINE Pack<T> moderate_expm1(Pack<T> x) {
  Pack<T> n;
  const Pack<T> fraction = split_exp(x, n);
  const Pack<T> scale = power_of_two(n);
  return mul_add(scale, fraction, scale - Pack<T>(1));
}

template <class T>
HWY_INLINE Pack<T> tanh(Pack<T> x) {
  using V = Pack<T>;
  const V limit(20);  // where tanh has rounded to 1
  const V grown = moderate_expm1(V(2) * select(limit < abs(x), limit, abs(x)));
  return copy_sign(grown / (grown + V(2)), x);
}

template <class T>
HWY_INLINE Pack<T> log(Pack<T> x) {
  using V = Pack<T>;
  const V infinity(std::numeric_limits<T>::infinity());
  const V not_positive = select(x == V(0), -infinity, V(std::numeric_limits<T>::quiet_NaN()));
  return select(V(0) < x, select(x == infinity, infinity, V(hn::Log(typename V::Tag(), x.raw))), not_positive);
}

}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
