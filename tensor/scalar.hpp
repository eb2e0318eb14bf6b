#pragma once

#include <concepts>
#include <cstdint>
#include <ebb/tensor/dtype.hpp>

namespace ebb {

/// A C++ number passed to an operation. Integers stay exact, but one too large for i64 counts as floating-point.
class Scalar {
 public:
  Scalar(bool value) : integer_(value ? 1 : 0), real_(value ? 1 : 0), dtype_(DType::boolean) {}
  template <std::integral T>
  Scalar(T value)
      : integer_(static_cast<int64_t>(value)),
        real_(static_cast<double>(value)),
        dtype_(std::is_unsigned_v<T> && integer_ < 0 ? DType::f64 : DType::i64) {}
  template <std::floating_point T>
  Scalar(T value) : real_(static_cast<double>(value)), dtype_(DType::f64) {}
  Scalar(const void*) = delete;  // or pointers would pass as bool

  /// boolean, i64 or f64.
  DType dtype() const { return dtype_; }
  double real() const { return real_; }
  /// The exact value, where dtype() is not f64.
  int64_t integer() const { return integer_; }

 private:
  int64_t integer_ = 0;
  double real_;
  DType dtype_;
};

}  // namespace ebb
