#pragma once

#include <cstdint>

namespace ebb::detail {

/// The dropout of attention's weights. Each query has a random seed, and a hash of that and the key's position decides.
/// So a kernel can find the same pattern again for the gradient, in any order, and nothing has to store it.
struct WeightDropout {
  static constexpr uint32_t kStep = 0x9E3779B9;
  static constexpr uint32_t kFirstMixer = 0x85EBCA6B, kSecondMixer = 0xC2B2AE35;  // those of MurmurHash3

  constexpr explicit WeightDropout(double p)
      : threshold(static_cast<uint32_t>(p * UINT32_MAX)), growth(p < 1 ? 1 / (1 - p) : 0) {}

  /// attention_weights() has the same in operations on tensors.
  constexpr bool keeps(int64_t seed, uint32_t key) const {
    uint32_t x = key * kStep + static_cast<uint32_t>(seed);
    x = (x ^ x >> 16U) * kFirstMixer;
    x ^= static_cast<uint32_t>(static_cast<uint64_t>(seed) >> 32U);
    x = (x ^ x >> 13U) * kSecondMixer;
    return (x ^ x >> 16U) >= threshold;
  }

  uint32_t threshold;
  double growth;  // of the weights that stay
};

}  // namespace ebb::detail
