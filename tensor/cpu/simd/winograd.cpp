#include <algorithm>
#include <cmath>
#include <ebb/tensor/cpu/simd/targets.hpp>
#include <ebb/tensor/cpu/simd/winograd.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

/// The last pack overlaps the one before.
template <class T, class Visit>
HWY_INLINE void for_each_channel_pack(int64_t channels, const Visit& visit) {
  for (int64_t c = 0; c < channels; c += Pack<T>::kLanes) visit(std::min(c, channels - Pack<T>::kLanes));
}

/// `transform` turns kPixels neighbouring packs into the four that are stored.
template <size_t kPixels, class T, class Transform>
HWY_INLINE void spread(const WinogradRow<T> row, const Transform& transform) {
  using V = Pack<T>;
  const V sign(row.sign);
  for (int64_t tile = 0; tile < row.tiles; ++tile) {
    std::array<const T*, kPixels> firsts;
    std::array<const T*, kPixels> seconds;
    for (size_t i = 0; i < kPixels; ++i) {
      const int64_t x = row.x + 2 * tile + static_cast<int64_t>(i);
      const bool is_inside = x >= 0 && x < row.width;
      firsts[i] = is_inside && row.first != nullptr ? row.first + x * row.channels : row.zeros;
      seconds[i] = is_inside && row.second != nullptr ? row.second + x * row.channels : row.zeros;
    }
    T* to = row.planes + tile * row.tile_stride;
    for_each_channel_pack<T>(row.channels, [&](int64_t c) {
      std::array<V, kPixels> pixels;
      for (size_t i = 0; i < kPixels; ++i) pixels[i] = mul_add(sign, V::load(seconds[i] + c), V::load(firsts[i] + c));
      const std::array<V, 4> values = transform(pixels);
      for (int64_t i = 0; i < 4; ++i) values[i].store(to + i * row.plane_stride + c);
    });
  }
}

template <class T>
HWY_FLATTEN void spread_input(const WinogradRow<T>& row) {
  spread<4>(row, [](const std::array<Pack<T>, 4>& d) {
    return std::array{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
  });
}

template <class T>
HWY_FLATTEN void spread_gradient(const WinogradRow<T>& row) {
  spread<2>(row, [](const std::array<Pack<T>, 2>& g) { return std::array{g[0], g[0] + g[1], g[0] - g[1], -g[1]}; });
}

template <class T>
HWY_FLATTEN bool gather_output(const WinogradResult<T>& shared_result) {
  using V = Pack<T>;
  const WinogradResult<T> result = shared_result;  // a local copy, which the stores cannot alias
  V total(0);                                      // of all values, which is finite only if they are
  for (int64_t x = 0; x < result.width; x += 2) {
    const T* tile = result.planes + x / 2 * result.tile_stride;
    for_each_channel_pack<T>(result.channels, [&](int64_t c) {
      std::array<V, 4> left;
      std::array<V, 4> right;
      for (int64_t row = 0; row < 4; ++row) {
        const auto m = [&](int64_t column) { return V::load(tile + (4 * row + column) * result.plane_stride + c); };
        left[row] = m(0) + m(1) + m(2);
        right[row] = m(1) - m(2) - m(3);
      }
      const V bias = V::load(result.bias + c);
      const auto store = [&](const std::array<V, 4>& m, int64_t at) {
        const V upper = m[0] + m[1] + m[2] + bias;
        const V lower = m[1] - m[2] - m[3] + bias;
        upper.store(result.first + at);
        if (result.second != nullptr) lower.store(result.second + at);
        return upper + lower;
      };
      V sum = store(left, x * result.channels + c);
      if (x + 1 < result.width) sum = sum + store(right, (x + 1) * result.channels + c);
      total = total + sum;
    });
  }
  return std::isfinite(sum_of_lanes(total));
}

template <class T>
constexpr WinogradKernels<T> kWinogradKernels{spread_input<T>, spread_gradient<T>, gather_output<T>};

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
const WinogradKernels<T>& winograd_kernels() {
  return EBB_FOR_CURRENT_TARGET(kWinogradKernels<T>);
}

template const WinogradKernels<float>& winograd_kernels();
template const WinogradKernels<double>& winograd_kernels();

}  // namespace ebb::detail::cpu
#endif
