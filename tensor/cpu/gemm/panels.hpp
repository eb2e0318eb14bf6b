#pragma once

#include <algorithm>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/core/range.hpp>
#include <ebb/tensor/cpu/gemm/packer.hpp>

namespace ebb::detail::cpu {

/// The rows of A that are multiplied by one panel after the other: a multiple of every tile's height.
inline constexpr int64_t kBandRows = 96;

/// The offsets of evenly spaced rows or steps.
template <int64_t kStride, size_t kCount = kBandRows>
inline constexpr auto kRowsOf = [] {
  std::array<int64_t, kCount> offsets{};
  for (size_t row = 0; row < kCount; ++row) offsets[row] = static_cast<int64_t>(row) * kStride;
  return offsets;
}();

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
  Range columns_of(Range panels) const { return {start_of(panels.begin), std::min(start_of(panels.end), columns_)}; }
  Range columns_of(int64_t panel) const { return columns_of({panel, panel + 1}); }
  /// In whole vectors.
  int64_t width_of(Range panels) const { return start_of(panels.end) - start_of(panels.begin); }
  int64_t width_of(int64_t panel) const { return width_of({panel, panel + 1}); }
  int64_t width() const { return start_of(count_); }

  /// From all columns of B.
  void pack(const Block& b, Range panels, T* packed, const Packer<T>& packer = {}) const;
  void pack(const Block& b, T* packed, const Packer<T>& packer = {}) const { pack(b, {0, count_}, packed, packer); }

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
