#include <algorithm>
#include <ebb/tensor/cpu/simd/pool.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>
#include <ebb/tensor/primitives/taps.hpp>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/pool.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

#include <ebb/tensor/cpu/simd/narrow.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

template <class S>
using Computed = std::conditional_t<std::floating_point<S>, S, float>;

/// One window over one pack of channels, or over the `count` that there are.
template <class S, class... Count>
HWY_INLINE void pool_window(const PoolRow<S>& row, Taps ys, Taps xs, int64_t channel, int64_t output, Count... count) {
  using T = Computed<S>;
  using V = Pack<T>;
  using Index = hwy::MakeSigned<T>;
  using I = Pack<Index>;
  const int64_t width = row.image_size.width;
  V best(-std::numeric_limits<T>::infinity());
  I where(static_cast<Index>(ys.first * width + xs.first));
  for (int64_t y = ys.first; y < ys.end; y += ys.step) {
    for (int64_t position = y * width + xs.first; position < y * width + xs.end; position += xs.step) {
      const V value = load_as<T>(row.image + position * row.channels + channel, count...);
      const auto wins = exceeds(value, best);
      best = select(wins, value, best);
      where = select(hn::RebindMask(typename I::Tag(), wins), I(static_cast<Index>(position)), where);
    }
  }
  store_as(best, row.maxima + output, count...);
  if (row.positions == nullptr) return;
  if constexpr (std::same_as<Index, int32_t>) {
    where.store(row.positions + output, count...);
  } else {
    const auto lanes = where.lanes();
    for (int64_t i = 0; i < std::min({I::kLanes, count...}); ++i) {
      row.positions[output + i] = static_cast<int32_t>(lanes.data()[i]);
    }
  }
}

template <class T>
void max_pool_row(const PoolRow<T>& shared_row) {
  constexpr int64_t kLanes = Pack<Computed<T>>::kLanes;
  const PoolRow<T> row = shared_row;  // a local copy, which the stores cannot alias
  const auto& [size, stride, padding, dilation] = row.window;
  const Taps ys =
      taps_inside(row.row * stride.height - padding.height, size.height, dilation.height, row.image_size.height);
  const bool is_halving =
      size.width == 2 && dilation.width == 1 && ys.step == 1 && ys.end - ys.first == 2 && row.channels >= kLanes;
  for (int64_t x = 0; x < row.width; ++x) {
    if (const int64_t left = x * stride.width - padding.width;
        is_halving && left >= 0 && left + 2 <= row.image_size.width) {
      // With constant bounds, the commonest window has no loops.
      for (int64_t next = 0; next < row.channels; next += kLanes) {
        const int64_t channel = std::min(next, row.channels - kLanes);
        pool_window(row, {ys.first, ys.first + 2, 1}, {left, left + 2, 1}, channel, x * row.channels + channel);
      }
      continue;
    }
    const Taps xs = taps_inside(x * stride.width - padding.width, size.width, dilation.width, row.image_size.width);
    if (row.channels < kLanes) {
      pool_window(row, ys, xs, 0, x * row.channels, row.channels);
      continue;
    }
    for (int64_t next = 0; next < row.channels; next += kLanes) {
      const int64_t channel = std::min(next, row.channels - kLanes);  // the last pack overlaps the one before
      pool_window(row, ys, xs, channel, x * row.channels + channel);
    }
  }
}

template <class T>
constexpr PoolRun<T> kMaxPoolRow = max_pool_row<T>;

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
PoolRun<T> max_pool_kernel() {
  return EBB_FOR_CURRENT_TARGET(kMaxPoolRow<T>);
}

template PoolRun<Half> max_pool_kernel();
template PoolRun<BFloat16> max_pool_kernel();
template PoolRun<float> max_pool_kernel();
template PoolRun<double> max_pool_kernel();

}  // namespace ebb::detail::cpu
#endif
