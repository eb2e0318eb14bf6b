#pragma once

#include <bit>
#include <cstdint>

namespace ebb {

/// An IEEE 754 binary16 number, for storage: arithmetic happens in float.
class Half {
 public:
  Half() = default;

  /// Rounds to the nearest value, ties to even.
  constexpr explicit Half(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7fffffffU;
    uint32_t result = 0;
    if (magnitude > 0x7f800000U) {
      result = 0x7e00U;
    } else if (magnitude >= std::bit_cast<uint32_t>(65520.F)) {
      result = 0x7c00U;
    } else if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
      // Floats near 0.5 are spaced like binary16's subnormals, so this sum does the rounding.
      result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    } else {
      result = (magnitude - kExponentShift + 0xfffU + ((magnitude >> 13U) & 1U)) >> 13U;
    }
    bits_ = static_cast<uint16_t>(result | ((word >> 16U) & 0x8000U));
  }

  constexpr explicit operator float() const {
    const uint32_t magnitude = bits_ & 0x7fffU;
    uint32_t word = (magnitude << 13U) + kExponentShift;
    if (magnitude >= 0x7c00U) word += kExponentShift;
    if (magnitude < 0x400U) word = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>(word | ((bits_ & 0x8000U) << 16U));
  }

 private:
  static constexpr uint32_t kExponentShift = (127U - 15U) << 23U;
  uint16_t bits_ = 0;
};

/// A bfloat16 number (the upper half of a float), for storage: arithmetic happens in float.
class BFloat16 {
 public:
  BFloat16() = default;

  /// Rounds to the nearest value, ties to even.
  constexpr explicit BFloat16(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const bool is_nan = (word & 0x7fffffffU) > 0x7f800000U;
    bits_ = static_cast<uint16_t>(is_nan ? 0x7fc0U : (word + 0x7fffU + ((word >> 16U) & 1U)) >> 16U);
  }

  constexpr explicit operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16U); }

 private:
  uint16_t bits_ = 0;
};

}  // namespace ebb
