#pragma once

// A quantized matrix is i8 [rows, blocks, bytes]. A block is 32 neighbours of one row: an f16 scale, and then 32 signed
// bytes, or else 16 bytes. Of those, byte i has 8 + value i in its lower half and 8 + value (i + 16) in its upper half.

#include <cstdint>
#include <ebb/tensor/half.hpp>

namespace ebb::detail {

inline constexpr int64_t kBlockValues = 32;
inline constexpr int64_t kScaleBytes = 2;

constexpr int64_t block_bytes(int64_t bits) { return kScaleBytes + kBlockValues * bits / 8; }

constexpr float scale_of_block(const uint8_t* block) {
  return static_cast<float>(std::bit_cast<Half>(static_cast<uint16_t>(block[0] | block[1] << 8)));
}

constexpr int value_in_block(const uint8_t* block, bool has_nibbles, int64_t index) {
  const uint8_t* values = block + kScaleBytes;
  if (!has_nibbles) return static_cast<int8_t>(values[index]);
  return (index < kBlockValues / 2 ? values[index] & 15 : values[index - kBlockValues / 2] >> 4) - 8;
}

}  // namespace ebb::detail
