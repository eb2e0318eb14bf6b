#pragma once

// Functions of plain numbers that <cmath> lacks or defines otherwise. constexpr lets CUDA kernels call them.

#include <cmath>
#include <concepts>
#include <cstdint>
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
    return b == 0 ? a / b : std::nearbyint((a - rest) / b) - borrow;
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
    sum = -std::numbers::pi / std::tan(std::numbers::pi * (x - std::floor(x)));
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
  const double sine = std::sin(std::numbers::pi * (x - std::floor(x))) / std::numbers::pi;
  double sum = 0;
  for (; x < kAsymptotic; ++x) sum += 1 / (x * x);
  const double z = 1 / (x * x);
  const double series =
      1. / 6 - z * (1. / 30 - z * (1. / 42 - z * (1. / 30 - z * (5. / 66 - z * (691. / 2730 - z * 7 / 6)))));
  sum += (1 + 0.5 / x + z * series) / x;
  return static_cast<T>(reflects ? 1 / (sine * sine) - sum : sum);
}

}  // namespace ebb::detail::special
