#pragma once

#include <algorithm>
#include <array>
#include <ebb/tensor/core/range.hpp>
#include <ebb/tensor/shape.hpp>
#include <utility>

namespace ebb::detail {

/// An element offset, or a stride, for each operand of a loop.
using Offsets = std::array<int64_t, 4>;

/// Nested loops that move through up to four strided operands together. Levels that can be merged are.
class Loop {
 public:
  /// A single position.
  Loop() { levels_[0] = {1, {}}; }
  /// Copies only the levels in use: small operations feel the difference.
  Loop(const Loop& other) : depth_(other.depth_), count_(other.count_) {
    levels_[0] = other.levels_[0];
    if (depth_ > 1) std::copy_n(&other.levels_[1], depth_ - 1, &levels_[1]);
  }
  Loop& operator=(const Loop&) = default;
  ~Loop() = default;
  /// Over `shape`, with the dimensions of `order` from outermost to innermost.
  Loop(const Shape& shape, const Dims& order, std::initializer_list<Strides> operands);

  /// One loop over one operand.
  Loop(int64_t size, int64_t stride) : count_(size) { levels_[0] = {size, {stride}}; }

  /// Puts one more loop around the present ones.
  Loop& nest(int64_t size, const Offsets& strides);

  int64_t count() const { return count_; }
  /// At least 1. Level 0 is the innermost.
  size_t depth() const { return depth_; }
  int64_t size(size_t level) const { return levels_[level].size; }
  const Offsets& strides(size_t level) const { return levels_[level].strides; }

  Offsets at(int64_t position) const;
  /// Writes the first operand's offset at each position of `range`.
  void list(Range range, int64_t* offsets) const;

  /// Calls `visit(offsets, count)` for each stretch of `range` that lies within the innermost loop.
  template <class Visit>
  void for_each_run(Range range, const Visit& visit) const {
    if (range.size() <= 0) return;
    Counters counters{};
    Offsets offsets = seek(range.begin, counters);
    for (int64_t left = range.size();;) {
      const int64_t run = std::min(left, size(0) - counters[0]);
      visit(std::as_const(offsets), run);
      left -= run;
      if (left == 0) return;
      size_t level = 0;
      do {
        advance(offsets, level, -counters[level]);
        counters[level++] = 0;
      } while (counters[level] + 1 == size(level));
      advance(offsets, level, 1);
      ++counters[level];
    }
  }

 private:
  using Counters = std::array<int64_t, kMaxRank>;
  struct Level {
    int64_t size;
    Offsets strides;
  };

  void advance(Offsets& offsets, size_t level, int64_t steps) const {
    for (size_t i = 0; i < offsets.size(); ++i) offsets[i] += steps * levels_[level].strides[i];
  }
  Offsets seek(int64_t position, Counters& counters) const;

  std::array<Level, kMaxRank> levels_;
  size_t depth_ = 1;
  int64_t count_ = 1;
};

/// Of a copy from the loop's first operand to its second, which is contiguous along level 0: the other level along
/// which the source is. It is 0 if there is none, or if either of the two is too short.
size_t transposed_level(const Loop& loop, int64_t shortest_side);

}  // namespace ebb::detail
