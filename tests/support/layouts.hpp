#pragma once

#include <algorithm>
#include <array>
#include <ebb/tensor/creation.hpp>
#include <random>

namespace ebb::test {

enum class Layout : uint8_t { contiguous, reversed, gapped };
inline constexpr std::array kLayouts{Layout::contiguous, Layout::reversed, Layout::gapped};

/// A copy of `values` that is row-major, column-major, or spread out with an offset among other values.
inline Tensor with_layout(const Tensor& values, Layout layout) {
  const TensorOptions options{values.dtype(), values.device()};
  Shape shape = values.shape();
  if (layout == Layout::reversed) {
    Dims dims;
    for (int64_t dim = values.dim() - 1; dim >= 0; --dim) dims.push_back(dim);
    std::ranges::reverse(shape);
    return empty(shape, options).permute(dims).copy_(values);
  }
  if (layout == Layout::contiguous) return empty(shape, options).copy_(values);
  for (int64_t& size : shape) size = 2 * size + 1;
  Tensor spread = full(shape, 99, options);
  for (int64_t dim = 0; dim < values.dim(); ++dim) spread = spread.slice(dim, 1, {}, 2);
  return spread.copy_(values);
}

/// Seeded choices for property tests.
class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  /// From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(engine_()) % (high - low + 1); }
  bool coin() { return between(0, 1) == 1; }
  Tensor any_layout(const Tensor& values) {
    return with_layout(values, kLayouts.at(static_cast<size_t>(between(0, 2))));
  }

 private:
  std::mt19937 engine_;
};

inline Size2d any_size(Dice& dice, int64_t low, int64_t high) {
  return {dice.between(low, high), dice.between(low, high)};
}

}  // namespace ebb::test
