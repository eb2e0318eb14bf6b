#pragma once

// Functions that <cmath> lacks or defines otherwise. constexpr lets CUDA kernels call them.
//
// T is a plain number, or a symbol from which a backend writes a kernel's source. A symbol has no value to branch on.
// So the code chooses and repeats only through the three functions at the top, which a symbol has its own versions of.

#include <cmath>
#include <concepts>
#include <cstdint>
#include <ebb/tensor/primitives/map_ops.hpp>
#include <limits>
#include <numbers>

namespace ebb::detail::special {

using std::copysign, std::floor, std::fmod, std::log, std::nearbyint, std::pow, std::sin, std::tan;

template <class T>
constexpr T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

/// The same, where `yes` is slow to compute.
template <class Yes, class T>
constexpr T select_lazily(bool condition, const Yes& yes, T no) {
  return condition ? yes() : no;
}

/// The variables are all that `body` changes.
template <class Holds, class Body, class... Variables>
  requires(std::is_arithmetic_v<Variables> && ...)
constexpr void repeat_while(const Holds& holds, const Body& body, Variables&... /*variables*/) {
  while (holds()) body();
}

template <class T>
inline constexpr bool kIsInteger = std::numeric_limits<T>::is_integer;

/// Wraps around, also in a CUDA kernel, which has no -fwrapv.
template <class T>
constexpr T wrapping_product(T a, T b) {
  if constexpr (std::integral<T>) return static_cast<T>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  return a * b;
}

/// A negative power of an integer is 0 unless the base is 1 or -1, as in PyTorch.
template <class T>
constexpr T power(T base, T exponent) {
  if constexpr (kIsInteger<T>) {
    T result = select(exponent < 0 && base != 1 && base != -1, T(0), T(1));
    T bits = select(exponent < 0, exponent & 1, exponent);
    const auto take_bit = [&] {
      result = select((bits & 1) == 1, wrapping_product(result, base), result);
      base = wrapping_product(base, base);
      bits = bits >> 1;
    };
    repeat_while([&] { return bits != 0; }, take_bit, result, base, bits);
    return result;
  } else {
    return pow(base, exponent);
  }
}

/// An integer divisor that cannot trap.
template <class T>
constexpr T safe_divisor(T b) {
  return select(b == 0 || b == -1, T(1), b);
}

/// With the sign of `a`. An integer divisor of 0 gives 0.
template <class T>
constexpr T truncated_remainder(T a, T b) {
  if constexpr (kIsInteger<T>) {
    return a % safe_divisor(b);
  } else {
    return fmod(a, b);
  }
}

/// With the sign of `b`, as in Python.
template <class T>
constexpr T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return select(rest != 0 && (rest < 0) != (b < 0), rest + b, rest);
}

template <class T>
constexpr T floored_quotient(T a, T b) {
  const T rest = truncated_remainder(a, b);
  const T borrow = select(rest != 0 && (rest < 0) != (b < 0), T(1), T(0));
  if constexpr (kIsInteger<T>) {
    return select(b == 0 || b == -1, wrapping_product(a, b), a / safe_divisor(b) - borrow);
  } else {
    return select(b == 0, a / b, copysign(nearbyint((a - rest) / b) - borrow, a / b));
  }
}

template <class T>
constexpr T shift_left(T a, T bits) {
  return select(bits < 0 || 63 < bits, T(0), a << (bits & 63));
}

template <class T>
constexpr T shift_right(T a, T bits) {
  return a >> select(bits < 0 || 63 < bits, T(63), bits);
}

template <class T>
constexpr T log_gamma(T x) {
#ifdef __CUDA_ARCH__
  return std::lgamma(x);
#else
  int sign = 0;  // std::lgamma writes this to a global
  return static_cast<T>(::lgamma_r(x, &sign));
#endif
}

/// From here on, seven terms of the asymptotic series give every digit.
inline constexpr double kAsymptotic = 10;

template <class T>
constexpr T digamma(T argument) {
  const T pi(std::numbers::pi);
  T x = select(argument < 0, 1 - argument, argument);
  T sum = select_lazily(argument < 0, [&] { return -pi / tan(pi * (argument - nearbyint(argument))); }, T(0));
  const auto step_up = [&] {
    sum = sum - 1 / x;
    x = x + 1;
  };
  repeat_while([&] { return x < kAsymptotic; }, step_up, sum, x);
  const T z = 1 / (x * x);
  const T series =
      1. / 12 - z * (1. / 120 - z * (1. / 252 - z * (1. / 240 - z * (1. / 132 - z * (691. / 32760 - z / 12)))));
  const T pole(std::numeric_limits<double>::quiet_NaN());
  return select(argument < 0 && argument == floor(argument), pole, sum + log(x) - 0.5 / x - z * series);
}

template <class T>
constexpr T trigamma(T argument) {
  const T pi(std::numbers::pi);
  T x = select(argument < 0, 1 - argument, argument);
  const T sine = sin(pi * (x - nearbyint(x))) / pi;
  T sum(0);
  const auto step_up = [&] {
    sum = sum + 1 / (x * x);
    x = x + 1;
  };
  repeat_while([&] { return x < kAsymptotic; }, step_up, sum, x);
  const T z = 1 / (x * x);
  const T series =
      1. / 6 - z * (1. / 30 - z * (1. / 42 - z * (1. / 30 - z * (5. / 66 - z * (691. / 2730 - z * 7 / 6)))));
  sum = sum + (1 + 0.5 / x + z * series) / x;
  return select(argument < 0, 1 / (sine * sine) - sum, sum);
}

/// The operations that the C library has, and those like them, of plain numbers.
template <MapOp op, class T>
constexpr T function(T a, [[maybe_unused]] T b) {  // NOLINT(readability-function-cognitive-complexity): a table
  using Promoted = decltype(+a);
  using Widest = std::conditional_t<std::integral<T>, int64_t, T>;
  // clang-format off
  if constexpr (op == MapOp::pow) return power<Widest>(a, b);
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
  else if constexpr (op == MapOp::lgamma) return log_gamma(a);
  else if constexpr (op == MapOp::digamma) return static_cast<T>(digamma<double>(a));
  else if constexpr (op == MapOp::trigamma) return static_cast<T>(trigamma<double>(a));
  else if constexpr (op == MapOp::atan2) return std::atan2(a, b);
  else if constexpr (op == MapOp::hypot) return std::hypot(a, b);
  else if constexpr (op == MapOp::remainder) return floored_remainder<Promoted>(a, b);
  else if constexpr (op == MapOp::fmod) return truncated_remainder<Promoted>(a, b);
  else if constexpr (op == MapOp::floor_divide) return floored_quotient<Promoted>(a, b);
  else if constexpr (op == MapOp::bitwise_and) return a & b;
  else if constexpr (op == MapOp::bitwise_or) return a | b;
  else if constexpr (op == MapOp::bitwise_xor) return a ^ b;
  else if constexpr (op == MapOp::bitwise_left_shift) return shift_left<Widest>(a, b);
  else if constexpr (op == MapOp::bitwise_right_shift) return shift_right<Widest>(a, b);
  else static_assert(sizeof(T) == 0, "this MapOp has no formula");
  // clang-format on
}

}  // namespace ebb::detail::special
