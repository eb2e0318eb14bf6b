#include <atomic>
#include <cmath>
#include <cstring>
#include <ebb/nn/detail/quantized_weight.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>

namespace ebb::detail {
namespace {

using BlockValues = std::array<float, kBlockValues>;

/// The nearest whole number within [-steps, steps - 1], for a value well within the range of 16 bits. In this form the
/// compiler vectorizes it for any processor, which it does not with std::nearbyint or with comparisons of floats.
int16_t nearest_step(float value, int16_t steps) {
  constexpr float kRounds = 0x1.8p23F;
  const auto whole = static_cast<int16_t>(std::bit_cast<int32_t>(value + kRounds));
  return std::min(std::max(whole, static_cast<int16_t>(-steps)), static_cast<int16_t>(steps - 1));
}

/// With 16 levels, the extreme value at the last of them is seldom the best fit. This tries some places for it, and
/// fits a scale to each by least squares. Large values count up to six times as much, since cutting those off changes a
/// model's outputs more than its share of the error would say. It works on 16 bits, of which a vector holds the most.
float best_nibble_scale(const BlockValues& values, float extreme) {
  constexpr float kUnits = 8192;  // in the extreme value
  constexpr float kFullCount = 1024;
  std::array<int16_t, kBlockValues> units;
  std::array<int16_t, kBlockValues> counts;
  std::array<int16_t, kBlockValues> counted_units;
  for (int64_t i = 0; i < kBlockValues; ++i) {
    const float share = values[i] * (1 / extreme);
    const float count = 0.2F + share * share;
    units[i] = nearest_step(share * kUnits, INT16_MAX);
    counts[i] = nearest_step(count * kFullCount, INT16_MAX);
    counted_units[i] = nearest_step(count * share * kUnits, INT16_MAX);
  }
  float best = extreme / -8;
  float most_explained = 0;
  for (const float place : {-8.F, -8.4F, -8.9F, -7.7F, -7.4F, -7.F, 7.F, 7.4F}) {
    const auto factor = static_cast<int16_t>(place * 256 * 65'536 / kUnits);  // which gives 256ths of a step
    int32_t along = 0;
    int32_t squares = 0;
    for (int64_t i = 0; i < kBlockValues; ++i) {
      const auto fine = static_cast<int16_t>((units[i] * factor) >> 16);
      const auto whole = static_cast<int16_t>(static_cast<int16_t>(fine + 128) >> 8);
      const int16_t step = std::min(std::max(whole, int16_t{-8}), int16_t{7});
      along += step * counted_units[i];
      squares += static_cast<int16_t>(step * step) * counts[i];
    }
    const float scale = static_cast<float>(along) / static_cast<float>(squares);
    if (scale * static_cast<float>(along) <= most_explained) continue;
    most_explained = scale * static_cast<float>(along);
    best = scale * (extreme * (kFullCount / kUnits));
  }
  return best;
}

bool round_block(const BlockValues& values, bool has_nibbles, uint8_t* block) {
  constexpr float kNegligible = 1e-12F;  // far below the least scale
  // As integers, so that a NaN is the largest. The sign goes into the last bit.
  int32_t largest = INT32_MIN;
  for (const float value : values)
    largest = std::max(largest, static_cast<int32_t>(std::rotl(std::bit_cast<uint32_t>(value), 1) ^ 0x80000000U));
  const auto extreme = std::bit_cast<float>(std::rotr(static_cast<uint32_t>(largest) ^ 0x80000000U, 1));
  Half scale(0);
  if (std::abs(extreme) > kNegligible)
    scale = Half(has_nibbles ? best_nibble_scale(values, extreme) : std::abs(extreme) / 127);
  // A small scale has few digits, and rounded down it would cut the largest values off.
  if (!has_nibbles && static_cast<float>(scale) * 127.5F < std::abs(extreme))
    scale = std::bit_cast<Half>(static_cast<uint16_t>(std::bit_cast<uint16_t>(scale) + 1));
  const auto unit = static_cast<float>(scale);
  if (!std::isfinite(unit + extreme * 0)) return false;

  const float inverse = unit != 0 ? 1 / unit : 0;
  std::array<int16_t, kBlockValues> steps;
  for (int64_t i = 0; i < kBlockValues; ++i) steps[i] = nearest_step(values[i] * inverse, has_nibbles ? 8 : 128);
  std::memcpy(block, &scale, kScaleBytes);
  constexpr int64_t kHalf = kBlockValues / 2;
  for (int64_t i = 0; i < kHalf && has_nibbles; ++i)
    block[kScaleBytes + i] = static_cast<uint8_t>(steps[i] + 8 + 16 * (steps[kHalf + i] + 8));
  for (int64_t i = 0; i < kBlockValues && !has_nibbles; ++i) block[kScaleBytes + i] = static_cast<uint8_t>(steps[i]);
  return true;
}

}  // namespace

bool round_to_blocks(const Tensor& values, const Tensor& blocks) {
  const float* from = elements(values, Access::read).as<float>();
  auto* to = elements(blocks, Access::write).as<uint8_t>();
  const int64_t columns = values.size(1);
  const int64_t each = blocks.size(1);
  const int64_t size = blocks.size(2);
  const int64_t count = blocks.size(0) * each;
  std::atomic<bool> fits = true;
  parallel_for(count, threads_for(count * 200, count), [&](Range range, int) {
    for (int64_t index = range.begin; index < range.end; ++index) {
      const int64_t first = index % each * kBlockValues;
      BlockValues own{};
      std::copy_n(from + index / each * columns + first, std::min(kBlockValues, columns - first), own.data());
      if (!round_block(own, size == block_bytes(4), to + index * size)) fits = false;
    }
  });
  return fits;
}

}  // namespace ebb::detail
