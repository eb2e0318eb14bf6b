#pragma once

#include <bit>
#include <ebb/tensor/core/loop.hpp>

namespace ebb::detail::cuda {

/// A Loop for kernels, where each thread finds the offsets of its own position by division.
template <size_t kOperands>
class Walk {
 public:
  using Offsets = std::array<int64_t, kOperands>;

  explicit Walk(const Loop& loop)
      : count_(loop.count()), depth_(static_cast<unsigned>(loop.depth())), is_narrow_(count_ <= kNarrowLimit) {
    for (size_t i = 0; i < depth_; ++i) {
      Level& level = levels_[i];
      level.size = loop.size(i);
      std::copy_n(loop.strides(i).begin(), kOperands, level.strides.begin());
      if (!is_narrow_ || count_ == 0) continue;
      // Granlund and Montgomery (1994): exact for dividends below 2^31.
      const auto size = static_cast<uint64_t>(level.size);
      level.shift = 31 + static_cast<uint32_t>(std::bit_width(size - 1));
      level.multiplier = static_cast<uint32_t>((uint64_t{1} << level.shift) / size + 1);
    }
  }

  constexpr int64_t count() const { return count_; }

  constexpr Offsets at(int64_t position) const {
    Offsets offsets{};
#ifdef __CUDA_ARCH__
#pragma unroll 1  // there are seldom more than two levels
#endif
    for (unsigned i = 0; i < depth_; ++i) {
      const Level& level = levels_[i];
      const int64_t outer = i + 1 == depth_ ? 0 : divide(position, level);
      const int64_t index = position - outer * level.size;
      for (size_t operand = 0; operand < kOperands; ++operand) offsets[operand] += index * level.strides[operand];
      position = outer;
    }
    return offsets;
  }

 private:
  static constexpr int64_t kNarrowLimit = int64_t{1} << 31;

  struct Level {
    int64_t size;
    uint32_t multiplier, shift;
    Offsets strides;
  };

  /// A GPU has no instruction for division, and 64 bits take it dozens.
  constexpr int64_t divide(int64_t position, const Level& level) const {
    if (!is_narrow_) return position / level.size;
    return static_cast<int64_t>(uint64_t{static_cast<uint32_t>(position)} * level.multiplier >> level.shift);
  }

  std::array<Level, kMaxRank> levels_{};
  int64_t count_;
  unsigned depth_;
  bool is_narrow_;
};

}  // namespace ebb::detail::cuda
