#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <ebb/tensor/half.hpp>
#include <string>
#include <string_view>

namespace ebb {

/// The type of a tensor's elements. c64 and c128 are std::complex of float and of double.
enum class DType : uint8_t { boolean, u8, i8, i32, i64, f16, bf16, f32, f64, c64, c128 };

namespace detail {

/// With a size, this is how NumPy, HDF5 and DLPack name a type.
enum class NumberKind : uint8_t {
  boolean,
  signed_integer,
  unsigned_integer,
  real,
  bfloat,
  complex,
  // The floats of eight bits, by PyTorch's names. Only files have them.
  e4m3fn,
  e4m3fnuz,
  e5m2,
  e5m2fnuz,
  e8m0fnu,
};

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  int64_t size;
  NumberKind kind;
  int digits;        // in binary, of the integer or the significand
  int max_exponent;  // its finite values are below 2 to this power
  std::string_view safetensors_code;
};

/// In the order of DType.
inline constexpr std::array kDTypes{
    DTypeInfo{DType::boolean, "bool", 1, NumberKind::boolean, 1, 1, "BOOL"},
    DTypeInfo{DType::u8, "u8", 1, NumberKind::unsigned_integer, 8, 8, "U8"},
    DTypeInfo{DType::i8, "i8", 1, NumberKind::signed_integer, 7, 7, "I8"},
    DTypeInfo{DType::i32, "i32", 4, NumberKind::signed_integer, 31, 31, "I32"},
    DTypeInfo{DType::i64, "i64", 8, NumberKind::signed_integer, 63, 63, "I64"},
    DTypeInfo{DType::f16, "f16", 2, NumberKind::real, 11, 16, "F16"},
    DTypeInfo{DType::bf16, "bf16", 2, NumberKind::bfloat, 8, 128, "BF16"},
    DTypeInfo{DType::f32, "f32", 4, NumberKind::real, 24, 128, "F32"},
    DTypeInfo{DType::f64, "f64", 8, NumberKind::real, 53, 1024, "F64"},
    DTypeInfo{DType::c64, "c64", 8, NumberKind::complex, 24, 128, "C64"},
    DTypeInfo{DType::c128, "c128", 16, NumberKind::complex, 53, 1024, ""},
};

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }

}  // namespace detail

/// c64 or c128.
constexpr bool is_complex(DType dtype) { return detail::info(dtype).kind == detail::NumberKind::complex; }

/// f16, bf16, f32 or f64.
constexpr bool is_floating_point(DType dtype) {
  return detail::info(dtype).kind == detail::NumberKind::real || detail::info(dtype).kind == detail::NumberKind::bfloat;
}

/// The size of one element in bytes.
constexpr int64_t element_size(DType dtype) { return detail::info(dtype).size; }

/// The dtype of an operation that mixes tensors of `a` and `b`, by PyTorch's rules. u8 and i8 give i32, since there
/// is no i16.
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
concept Element = std::same_as<T, bool> || std::same_as<T, uint8_t> || std::same_as<T, int8_t> ||
                  (std::signed_integral<T> && sizeof(T) >= 4) || std::same_as<T, Half> || std::same_as<T, BFloat16> ||
                  std::same_as<T, float> || std::same_as<T, double> || detail::Complex<T>;

/// The dtype whose elements are `T`.
template <Element T>
constexpr DType dtype_of() {
  if (std::same_as<T, bool>) return DType::boolean;
  if (std::same_as<T, uint8_t>) return DType::u8;
  if (std::same_as<T, int8_t>) return DType::i8;
  if (std::same_as<T, Half>) return DType::f16;
  if (std::same_as<T, BFloat16>) return DType::bf16;
  if (detail::Complex<T>) return sizeof(T) == 8 ? DType::c64 : DType::c128;
  if (std::integral<T>) return sizeof(T) == 4 ? DType::i32 : DType::i64;
  return sizeof(T) == 4 ? DType::f32 : DType::f64;
}

}  // namespace ebb
