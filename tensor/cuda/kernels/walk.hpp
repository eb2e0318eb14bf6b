#pragma once

#include <bit>
#include <ebb/tensor/core/loop.hpp>

namespace ebb::detail::cuda {

/// A GPU has no instruction for division. This multiplies instead, as in Granlund and Montgomery (1994).
class Divisor {
 public:
  /// Of dividends and divisors.
  static constexpr int64_t kLimit = int64_t{1} << 31;

  Divisor() = default;
  explicit Divisor(int64_t size)
      : shift_(31 + static_cast<uint32_t>(std::bit_width(static_cast<uint64_t>(size - 1)))),
        multiplier_(static_cast<uint32_t>((uint64_t{1} << shift_) / static_cast<uint64_t>(size) + 1)) {}

  constexpr uint32_t divide(uint32_t dividend) const {
    return static_cast<uint32_t>(uint64_t{dividend} * multiplier_ >> shift_);
  }

 private:
  uint32_t shift_ = 0;
  uint32_t multiplier_ = 1;
};

/// A Loop for kernels, where each thread finds the offsets of its own position by division.
template <size_t kOperands>
class Walk {
 public:
  using Offsets = std::array<int64_t, kOperands>;

  explicit Walk(const Loop& loop)
      : count_(loop.count()), depth_(static_cast<unsigned>(loop.depth())), is_narrow_(count_ <= Divisor::kLimit) {
    for (size_t i = 0; i < depth_; ++i) {
      Level& level = levels_[i];
      level.size = loop.size(i);
      std::copy_n(loop.strides(i).begin(), kOperands, level.strides.begin());
      if (is_narrow_ && count_ > 0) level.divisor = Divisor(level.size);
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
  struct Level {
    int64_t size;
    Divisor divisor;
    Offsets strides;
  };

  constexpr int64_t divide(int64_t position, const Level& level) const {
    return is_narrow_ ? level.divisor.divide(static_cast<uint32_t>(position)) : position / level.size;
  }

  std::array<Level, kMaxRank> levels_{};
  int64_t count_;
  unsigned depth_;
  bool is_narrow_;
};

}  // namespace ebb::detail::cuda
