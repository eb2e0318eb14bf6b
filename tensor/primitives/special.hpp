#pragma once

// Functions of plain numbers that <cmath> lacks or defines otherwise. constexpr lets CUDA kernels call them.

#include <cmath>
#include <concepts>
#include <cstdint>
#include <ebb/tensor/primitives/map_ops.hpp>
#include <limits>
#include <numbers>

namespace ebb::detail::special {

template <std::floating_point T>
constexpr T power(T base, T exponent) {
  return std::pow(base, exponent);
}

/// A negative power is 0 unless the base is 1 or -1, as in PyTorch.
constexpr int64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  if (exponent < 0) return exponent % 2 == 0 ? 1 : base;
  uint64_t result = 1;
  for (auto square = static_cast<uint64_t>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) result *= square;
  }
  return static_cast<int64_t>(result);
}

/// With the sign of `a`. An integer divisor of 0 gives 0, and one of -1 never traps.
template <class T>
constexpr T truncated_remainder(T a, T b) {
  if constexpr (std::integral<T>) {
    return b == 0 || b == -1 ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

/// With the sign of `b`, as in Python.
template <class T>
constexpr T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
constexpr T floored_quotient(T a, T b) {
  const T rest = truncated_remainder(a, b);
  const T borrow = rest != 0 && (rest < 0) != (b < 0) ? 1 : 0;
  if constexpr (std::integral<T>) {
    if (b == -1) return static_cast<T>(0 - static_cast<uint64_t>(a));
    return b == 0 ? 0 : a / b - borrow;
  } else {
    return b == 0 ? a / b : std::copysign(std::nearbyint((a - rest) / b) - borrow, a / b);
  }
}

constexpr int64_t shift_left(int64_t a, int64_t bits) {
  return bits < 0 || bits > 63 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(a) << bits);
}

constexpr int64_t shift_right(int64_t a, int64_t bits) { return a >> (bits < 0 || bits > 63 ? 63 : bits); }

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
  double x = argument;
  if (x == 0) return static_cast<T>(-1 / x);
  double sum = 0;
  if (x < 0) {
    if (x == std::floor(x)) return std::numeric_limits<T>::quiet_NaN();
    sum = -std::numbers::pi / std::tan(std::numbers::pi * (x - std::nearbyint(x)));
    x = 1 - x;
  }
  for (; x < kAsymptotic; ++x) sum -= 1 / x;
  const double z = 1 / (x * x);
  const double series =
      1. / 12 - z * (1. / 120 - z * (1. / 252 - z * (1. / 240 - z * (1. / 132 - z * (691. / 32760 - z / 12)))));
  return static_cast<T>(sum + std::log(x) - 0.5 / x - z * series);
}

template <class T>
constexpr T trigamma(T argument) {
  const bool reflects = argument < 0;
  double x = reflects ? 1 - double{argument} : argument;
  const double sine = std::sin(std::numbers::pi * (x - std::nearbyint(x))) / std::numbers::pi;
  double sum = 0;
  for (; x < kAsymptotic; ++x) sum += 1 / (x * x);
  const double z = 1 / (x * x);
  const double series =
      1. / 6 - z * (1. / 30 - z * (1. / 42 - z * (1. / 30 - z * (5. / 66 - z * (691. / 2730 - z * 7 / 6)))));
  sum += (1 + 0.5 / x + z * series) / x;
  return static_cast<T>(reflects ? 1 / (sine * sine) - sum : sum);
}

/// The operations that the C library has, and those like them.
template <MapOp op, class T>
constexpr T function(T a, [[maybe_unused]] T b) {  // NOLINT(readability-function-cognitive-complexity): a table
  // clang-format off
  if constexpr (op == MapOp::pow) return power(a, b);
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
  else if constexpr (op == MapOp::digamma) return digamma(a);
  else if constexpr (op == MapOp::trigamma) return trigamma(a);
  else if constexpr (op == MapOp::atan2) return std::atan2(a, b);
  else if constexpr (op == MapOp::hypot) return std::hypot(a, b);
  else if constexpr (op == MapOp::remainder) return floored_remainder(a, b);
  else if constexpr (op == MapOp::fmod) return truncated_remainder(a, b);
  else if constexpr (op == MapOp::floor_divide) return floored_quotient(a, b);
  else if constexpr (op == MapOp::bitwise_and) return a & b;
  else if constexpr (op == MapOp::bitwise_or) return a | b;
  else if constexpr (op == MapOp::bitwise_xor) return a ^ b;
  else if constexpr (op == MapOp::bitwise_left_shift) return shift_left(a, b);
  else if constexpr (op == MapOp::bitwise_right_shift) return shift_right(a, b);
  else static_assert(sizeof(T) == 0, "this MapOp has no formula");
  // clang-format on
}

}  // namespace ebb::detail::special
