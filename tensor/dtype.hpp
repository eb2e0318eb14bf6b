#pragma once

#include <concepts>
#include <cstdint>
#include <ebb/tensor/half.hpp>
#include <string>

namespace ebb {

/// The type of a tensor's elements. c64 and c128 are std::complex of float and of double.
enum class DType : uint8_t { boolean, u8, i32, i64, f16, bf16, f32, f64, c64, c128 };

/// c64 or c128.
constexpr bool is_complex(DType dtype) { return dtype == DType::c64 || dtype == DType::c128; }

/// f16, bf16, f32 or f64.
constexpr bool is_floating_point(DType dtype) {
  return dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::f32 || dtype == DType::f64;
}

/// The size of one element in bytes.
constexpr int64_t element_size(DType dtype) {
  switch (dtype) {
    case DType::boolean:
    case DType::u8: return 1;
    case DType::f16:
    case DType::bf16: return 2;
    case DType::i32:
    case DType::f32: return 4;
    case DType::i64:
    case DType::f64:
    case DType::c64: return 8;
    case DType::c128: break;
  }
  return 16;
}

/// The dtype of an operation that mixes tensors of `a` and `b`, by PyTorch's rules.
DType promote_types(DType a, DType b);

/// "bool", "u8", "f32" and so on.
std::string to_string(DType dtype);

namespace detail {

/// Describes std::complex, whose header is slow to compile.
template <class T>
concept Complex = (std::same_as<typename T::value_type, float> || std::same_as<typename T::value_type, double>) &&
                  sizeof(T) == 2 * sizeof(typename T::value_type) && requires(T z) { z.imag(); };

/// Integers and bool.
constexpr bool is_integral(DType dtype) { return !is_floating_point(dtype) && !is_complex(dtype); }

}  // namespace detail

/// A C++ type that a tensor can hold.
template <class T>
concept Element = std::same_as<T, bool> || std::same_as<T, uint8_t> || (std::signed_integral<T> && sizeof(T) >= 4) ||
                  std::same_as<T, Half> || std::same_as<T, BFloat16> || std::same_as<T, float> ||
                  std::same_as<T, double> || detail::Complex<T>;

/// The dtype whose elements are `T`.
template <Element T>
constexpr DType dtype_of() {
  if (std::same_as<T, bool>) return DType::boolean;
  if (std::same_as<T, uint8_t>) return DType::u8;
  if (std::same_as<T, Half>) return DType::f16;
  if (std::same_as<T, BFloat16>) return DType::bf16;
  if (detail::Complex<T>) return sizeof(T) == 8 ? DType::c64 : DType::c128;
  if (std::integral<T>) return sizeof(T) == 4 ? DType::i32 : DType::i64;
  return sizeof(T) == 4 ? DType::f32 : DType::f64;
}

}  // namespace ebb
