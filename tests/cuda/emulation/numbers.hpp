#pragma once

// The arithmetic of the emulated libraries.

#include <bit>
#include <ebb/tensor/core/element.hpp>

namespace ebb::emulation {

/// Device memory of a floating-point dtype.
struct Numbers {
  double get(int64_t index) const {
    return detail::visit_dtype(dtype,
                               [&]<class T>(T) { return detail::convert<double>(static_cast<T*>(data)[index]); });
  }
  void set(int64_t index, double value) const {
    detail::visit_dtype(dtype, [&]<class T>(T) { static_cast<T*>(data)[index] = detail::convert<T>(value); });
  }
  /// An old value is not read at beta 0, so its NaN does not spread.
  void blend(int64_t index, double value, double beta) const {
    set(index, beta == 0 ? value : value + beta * get(index));
  }

  void* data;
  DType dtype;
};

inline Numbers numbers(const void* data, DType dtype) { return {const_cast<void*>(data), dtype}; }

/// Alpha or beta, which is a double for f64 and otherwise a float.
inline double host_scalar(const void* value, DType dtype) {
  return dtype == DType::f64 ? *static_cast<const double*>(value) : *static_cast<const float*>(value);
}

enum class Precision : uint8_t { tf32, f32, f64 };

/// One step of a sum of products.
inline double multiply_add(double a, double b, double sum, Precision precision) {
  if (precision == Precision::f64) return a * b + sum;
  const auto factor = [&](double value) {
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
    return std::bit_cast<float>(precision == Precision::tf32 ? bits & ~0x1fffU : bits);
  };
  return factor(a) * factor(b) + static_cast<float>(sum);
}

inline double dot(const double* a, const double* b, int64_t count, Precision precision) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum = multiply_add(a[i], b[i], sum, precision);
  return sum;
}

}  // namespace ebb::emulation
