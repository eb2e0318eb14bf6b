#pragma once

#include <algorithm>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/core/range.hpp>
#include <ebb/tensor/cpu/simd/blocks.hpp>
#include <ebb/tensor/cpu/simd/tiles.hpp>

namespace ebb::detail::cpu {

/// How the columns of B are cut into panels, each as wide as a register tile. Packed, a panel's rows follow each other.
template <class T>
class Panels {
 public:
  explicit Panels(int64_t columns) : lanes_(tile_kernels<T>().lanes), columns_(columns) {
    const int64_t vectors = ceil_div(columns, lanes_);
    count_ = ceil_div(vectors, tile_kernels<T>().max_vectors);
    if (count_ > 4) count_ = round_up(count_, 2);  // so that two threads get the same
    vectors_each_ = ceil_div(vectors << kFractionBits, count_);
  }

  int64_t count() const { return count_; }
  Range columns_of(int64_t panel) const { return {start_of(panel), std::min(start_of(panel + 1), columns_)}; }
  /// In whole vectors.
  int64_t width_of(Range panels) const { return start_of(panels.end) - start_of(panels.begin); }
  int64_t width_of(int64_t panel) const { return width_of({panel, panel + 1}); }
  int64_t width() const { return start_of(count_); }

  void pack(const StridedBlock& b, int64_t depth, Range panels, T* packed) const;
  void pack(const StridedBlock& b, int64_t depth, T* packed) const { pack(b, depth, {0, count_}, packed); }

 private:
  static constexpr int kFractionBits = 31;

  /// Wide and narrow panels alternate evenly.
  int64_t start_of(int64_t panel) const { return (panel * vectors_each_ >> kFractionBits) * lanes_; }

  int64_t lanes_, columns_, count_;
  int64_t vectors_each_;  // in fixed point
};

/// A stride for rows of `length` elements that is an odd number of cache lines, so that they fall into different sets.
template <class T>
constexpr int64_t spread_stride(int64_t length) {
  constexpr int64_t kLine = 64 / sizeof(T);
  return (ceil_div(length, kLine) | 1) * kLine;
}

}  // namespace ebb::detail::cpu
