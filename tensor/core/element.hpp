#pragma once

// From run-time dtypes to C++ types, and conversions between those.

#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/dtype.hpp>
#include <ebb/tensor/scalar.hpp>
#include <limits>

namespace ebb::detail {

/// Calls `f(T{})` with the C++ type of `dtype`, or of its parts if it is complex. No kernel meets one of those.
template <class F>
constexpr decltype(auto) visit_dtype(DType dtype, const F& f) {
  switch (dtype) {
    case DType::boolean: return f(bool{});
    case DType::u8: return f(uint8_t{});
    case DType::i8: return f(int8_t{});
    case DType::i32: return f(int32_t{});
    case DType::i64: return f(int64_t{});
    case DType::f16: return f(Half{});
    case DType::bf16: return f(BFloat16{});
    case DType::f32:
    case DType::c64: return f(float{});
    case DType::f64:
    case DType::c128: break;
  }
  return f(double{});
}

/// The same for a dtype known to be f32 or f64.
template <class F>
decltype(auto) visit_float(DType dtype, const F& f) {
  return dtype == DType::f32 ? f(float{}) : f(double{});
}

/// Calls `f(T{})` with the C++ type of a floating-point dtype.
template <class F>
void visit_floating(DType dtype, const F& f) {
  visit_dtype(dtype, [&]<class T>(T) {
    if constexpr (!std::integral<T>) f(T{});
  });
}

constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// The dtype in which halves go through a composition, to be rounded once at its end.
constexpr DType widened(DType dtype) { return is_half(dtype) ? DType::f32 : dtype; }

/// The dtype of the two parts of a complex number, and any other dtype itself.
constexpr DType part_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::c64 ? DType::f32 : DType::f64;
}

/// The gap between 1 and the next number, in the dtype that a floating-point one computes in.
constexpr double epsilon_of(DType dtype) {
  return dtype == DType::f64 ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
}

/// static_cast, but defined for every value: numbers wrap around into a narrower integer.
template <class To, class From>
constexpr To convert(From value) {
  if constexpr (std::same_as<To, From>) {
    return value;
  } else if constexpr (is_half(dtype_of<From>())) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (is_half(dtype_of<To>())) {
    return To(static_cast<float>(value));
  } else if constexpr (std::floating_point<From> && std::integral<To> && !std::same_as<To, bool>) {
    const bool fits = value >= From(-0x1p63) && value < From(0x1p63);
    return static_cast<To>(fits ? static_cast<int64_t>(value) : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(value);
  }
}

template <class T>
T scalar_as(Scalar value) {
  return value.dtype() == DType::f64 ? convert<T>(value.real()) : convert<T>(value.integer());
}

/// Whether an element of `dtype` can hold `value`, give or take rounding.
inline bool fits_in(Scalar value, DType dtype) {
  return visit_dtype(dtype, [&]<class T>(T) {
    if constexpr (std::integral<T> && !std::same_as<T, bool>) {
      using Limits = std::numeric_limits<T>;
      if (value.dtype() != DType::f64) return value.integer() >= Limits::min() && value.integer() <= Limits::max();
      return value.real() >= static_cast<double>(Limits::min()) &&
             value.real() < static_cast<double>(Limits::max()) + 1;
    } else {
      return true;
    }
  });
}

/// What no element of `dtype` is above, or below.
inline Scalar extreme_of(DType dtype, bool is_highest) {
  return visit_dtype(dtype, [&]<class T>(T) -> Scalar {
    if constexpr (std::integral<T>) {
      return is_highest ? std::numeric_limits<T>::max() : std::numeric_limits<T>::min();
    } else {
      return (is_highest ? 1 : -1) * std::numeric_limits<double>::infinity();
    }
  });
}

inline void check_fits(std::string_view op, Scalar value, DType dtype) {
  check(fits_in(value, dtype), op, value.real(), " does not fit in ", dtype);
}

}  // namespace ebb::detail
