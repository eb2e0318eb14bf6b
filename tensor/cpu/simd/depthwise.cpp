#include <ebb/tensor/cpu/simd/depthwise.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

#include <hwy/cache_control.h>

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

/// Calls `visit(a count as a type, first pixel)` along a row. Several pixels keep several sums in flight.
template <class Visit>
HWY_INLINE void for_each_stretch(int64_t width, const Visit& visit) {
  int64_t x = 0;
  for (; x + 6 <= width; x += 6) visit(std::integral_constant<int64_t, 6>(), x);
  for (; x + 2 <= width; x += 2) visit(std::integral_constant<int64_t, 2>(), x);
  for (; x < width; ++x) visit(std::integral_constant<int64_t, 1>(), x);
}

/// Calls `visit(the tap's offset in the input, its offset in the weight)`.
template <class T, class Visit>
HWY_INLINE void for_each_tap(const DepthwiseRow<T>& row, const Visit& visit) {
  // Without dilation, a row's taps are evenly spaced in both.
  const bool is_even = row.column_step == row.group_inputs * row.groups;
  const int64_t runs = is_even ? 1 : row.columns;
  const int64_t length = (is_even ? row.columns : 1) * row.group_inputs * row.groups;
  for (int64_t y = 0; y < row.rows; ++y) {
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t i = 0; i < length; i += row.groups)
        visit(y * row.row_step + run * row.column_step + i, y * row.weight_row_step + run * length + i);
    }
  }
}

/// Whether a row has three taps, and each pixel's later taps are the earlier ones of its neighbours. Then a vector of
/// the input is loaded once for all three.
template <class T>
HWY_INLINE bool slides(const DepthwiseRow<T>& row) {
  return row.columns == 3 && row.group_inputs == 1 && row.pixel_step == row.column_step;
}

/// Calls `visit(the input's offset, pixel, tap)` along such a row, in the order of the input.
template <int64_t kPixels, class Visit>
HWY_INLINE void for_each_meeting(int64_t step, const Visit& visit) {
#pragma GCC unroll 8
  for (int64_t place = 0; place < kPixels + 2; ++place) {
#pragma GCC unroll 3
    for (int64_t tap = 0; tap < 3; ++tap) {
      if (place - tap >= 0 && place - tap < kPixels) visit(place * step, place - tap, tap);
    }
  }
}

/// The next row's share of the input and the output. The processor does not foresee a walk down the channels.
template <class T>
HWY_INLINE void prefetch_next_row(const DepthwiseRow<T>& row, int64_t x, int64_t pixels, int64_t c) {
  const auto prefetch = [](const T* base, int64_t offset) {
    hwy::Prefetch(reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(base) + offset * sizeof(T)));
  };
  constexpr int64_t kLine = 64 / sizeof(T);
  if (c % kLine != 0) return;
  // In the order of memory, and not that of the lanes.
  for (int64_t i = 0; i < pixels; ++i)
    prefetch(row.output, row.output_ahead + x * row.output_step + c * pixels + i * kLine);
  for (int64_t i = 0; i < pixels * row.input_share; ++i) {
    prefetch(row.input, row.input_ahead + (x * row.groups + c * pixels) * row.input_share + i * kLine);
  }
}

/// A pixel at an edge has no neighbours with its taps, so packs of its own channels keep several sums in flight.
/// The last packs overlap.
template <class T>
HWY_INLINE void forward_alone(const DepthwiseRow<T>& row, const T* bias) {
  using V = Pack<T>;
  constexpr int64_t kPacks = 5;
  for (int64_t first = 0; first < row.groups; first += kPacks * V::kLanes) {
    std::array<int64_t, kPacks> channels;
    std::array<V, kPacks> sums;
    for (int64_t i = 0; i < kPacks; ++i) {
      channels[i] = std::min(first + i * V::kLanes, row.groups - V::kLanes);
      prefetch_next_row(row, 0, 1, channels[i]);
      sums[i] = V::load(bias + channels[i]);
    }
    for_each_tap(row, [&](int64_t at, int64_t tap) {
      for (int64_t i = 0; i < kPacks; ++i)
        sums[i] = mul_add(V::load(row.input + at + channels[i]), V::load(row.weight + tap + channels[i]), sums[i]);
    });
    for (int64_t i = 0; i < kPacks; ++i) sums[i].store(row.output + channels[i]);
  }
}

template <class T>
HWY_FLATTEN void forward(const DepthwiseRow<T>& shared_row, const T* bias) {
  const DepthwiseRow<T> row = shared_row;  // a local copy, which the stores cannot alias
  if (row.width == 1 && row.groups > Pack<T>::kLanes) return forward_alone(row, bias);
  for_each_stretch(row.width, [&](auto pixels, int64_t x) {
    for_each_pack<T>(row.groups, [&](auto io, int64_t c) {
      prefetch_next_row(row, x, pixels, c);
      std::array<Pack<T>, decltype(pixels)::value> sums;
      sums.fill(io.load(bias + c));
      const T* input = row.input + x * row.pixel_step + c;
      if (slides(row)) {
        for (int64_t y = 0; y < row.rows; ++y, input += row.row_step) {
          const T* taps = row.weight + y * row.weight_row_step + c;
          const std::array weights{io.load(taps), io.load(taps + row.groups), io.load(taps + 2 * row.groups)};
          for_each_meeting<decltype(pixels)::value>(row.pixel_step, [&](int64_t at, int64_t i, int64_t tap) {
            sums[i] = mul_add(io.load(input + at), weights[tap], sums[i]);
          });
        }
      } else {
        for_each_tap(row, [&](int64_t at, int64_t tap) {
          const Pack<T> weight = io.load(row.weight + tap + c);
          for (int64_t i = 0; i < pixels; ++i)
            sums[i] = mul_add(io.load(input + at + i * row.pixel_step), weight, sums[i]);
        });
      }
      for (int64_t i = 0; i < pixels; ++i) io.store(sums[i], row.output + (x + i) * row.output_step + c);
    });
  });
}

template <class T>
HWY_FLATTEN void input_gradient(const DepthwiseRow<T>& shared_row) {
  const DepthwiseRow<T> row = shared_row;
  for_each_stretch(row.width, [&](auto pixels, int64_t x) {
    for_each_pack<T>(row.groups, [&](auto io, int64_t c) {
      prefetch_next_row(row, x, pixels, c);
      std::array<Pack<T>, decltype(pixels)::value> upstream;
      for (int64_t i = 0; i < pixels; ++i) upstream[i] = io.load(row.output + (x + i) * row.output_step + c);
      T* input = row.input + x * row.pixel_step + c;
      for_each_tap(row, [&](int64_t at, int64_t tap) {
        const Pack<T> weight = io.load(row.weight + tap + c);
        for (int64_t i = 0; i < pixels; ++i) {
          T* sum = input + at + i * row.pixel_step;
          io.store(mul_add(upstream[i], weight, io.load(sum)), sum);
        }
      });
    });
  });
}

template <class T>
HWY_FLATTEN void weight_gradient(const DepthwiseRow<T>& shared_row) {
  const DepthwiseRow<T> row = shared_row;
  for_each_stretch(row.width, [&](auto pixels, int64_t x) {
    for_each_pack<T>(row.groups, [&](auto io, int64_t c) {
      prefetch_next_row(row, x, pixels, c);
      std::array<Pack<T>, decltype(pixels)::value> upstream;
      for (int64_t i = 0; i < pixels; ++i) upstream[i] = io.load(row.output + (x + i) * row.output_step + c);
      const T* input = row.input + x * row.pixel_step + c;
      for_each_tap(row, [&](int64_t at, int64_t tap) {
        Pack<T> sum = io.load(row.weight + tap + c);
        for (int64_t i = 0; i < pixels; ++i) sum = mul_add(io.load(input + at + i * row.pixel_step), upstream[i], sum);
        io.store(sum, row.weight + tap + c);
      });
    });
  });
}

template <class T>
constexpr DepthwiseKernels<T> kDepthwiseKernels{forward<T>, input_gradient<T>, weight_gradient<T>};

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
const DepthwiseKernels<T>& depthwise_kernels() {
  return EBB_FOR_CURRENT_TARGET(kDepthwiseKernels<T>);
}

template const DepthwiseKernels<float>& depthwise_kernels();
template const DepthwiseKernels<double>& depthwise_kernels();

}  // namespace ebb::detail::cpu
#endif
