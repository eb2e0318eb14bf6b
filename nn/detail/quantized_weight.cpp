#include <atomic>
#include <cmath>
#include <cstring>
#include <ebb/nn/detail/quantized_weight.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>

namespace ebb::detail {
namespace {

using BlockValues = std::array<float, kBlockValues>;

/// The nearest whole number within [-steps, steps - 1]. The sum rounds, and unlike std::nearbyint it vectorizes.
float nearest_step(float value, float steps) {
  constexpr float kRounds = 0x1.8p23F;
  const float above = value < -steps ? -steps : value;
  return (above > steps - 1 ? steps - 1 : above) + kRounds - kRounds;
}

/// With 16 levels, the extreme value at the last of them is seldom the best fit. This tries some places for it, and
/// fits a scale to each by least squares.
float best_nibble_scale(const BlockValues& values, float extreme) {
  float best = extreme / -8;
  float most_explained = 0;
  for (const float place : {-8.F, -8.4F, -8.9F, -7.7F, -7.4F, -7.F, 7.F, 7.4F}) {
    float along = 0;
    float squares = 0;
#pragma omp simd reduction(+ : along, squares)
    for (int64_t i = 0; i < kBlockValues; ++i) {
      const float step = nearest_step(values[i] * (place / extreme), 8);
      along += step * values[i];
      squares += step * step;
    }
    if (along * along / squares <= most_explained) continue;
    most_explained = along * along / squares;
    best = along / squares;
  }
  return best;
}

bool round_block(const BlockValues& values, bool has_nibbles, uint8_t* block) {
  constexpr float kNegligible = 1e-12F;  // far below the least scale
  float low = 0;
  float high = 0;
  float poison = 0;
#pragma omp simd reduction(min : low) reduction(max : high) reduction(+ : poison)
  for (int64_t i = 0; i < kBlockValues; ++i) {
    low = values[i] < low ? values[i] : low;
    high = values[i] > high ? values[i] : high;
    poison += values[i] * 0;
  }
  const float extreme = -low > high ? low : high;
  Half scale(0);
  if (std::abs(extreme) > kNegligible)
    scale = Half(has_nibbles ? best_nibble_scale(values, extreme) : std::abs(extreme) / 127);
  // A small scale has few digits, and rounded down it would cut the largest values off.
  if (!has_nibbles && static_cast<float>(scale) * 127.5F < std::abs(extreme))
    scale = std::bit_cast<Half>(static_cast<uint16_t>(std::bit_cast<uint16_t>(scale) + 1));
  const auto unit = static_cast<float>(scale);
  if (!std::isfinite(unit + poison)) return false;

  const float inverse = unit != 0 ? 1 / unit : 0;
  std::array<int, kBlockValues> steps;
  for (int64_t i = 0; i < kBlockValues; ++i)
    steps[i] = static_cast<int>(nearest_step(values[i] * inverse, has_nibbles ? 8 : 128));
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
