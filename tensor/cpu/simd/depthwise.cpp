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

/// The part of a later row that stands for some pixels' channels from `c` on, in the order of memory. The row has
/// `share` elements for each of theirs. The processor does not foresee a walk down the channels.
template <class T>
HWY_INLINE void prefetch_share(const T* base, int64_t first, int64_t pixels, int64_t c, int64_t share = 1) {
  constexpr int64_t kLine = 64 / sizeof(T);
  if (c % kLine != 0) return;
  // As a number, because it may lie past the end.
  const uintptr_t start = reinterpret_cast<uintptr_t>(base) + (first + c * pixels * share) * sizeof(T);
  for (int64_t i = 0; i < pixels * share; ++i) hwy::Prefetch(reinterpret_cast<const char*>(start + i * 64));
}

template <class T>
HWY_INLINE void prefetch_next_row(const DepthwiseRow<T>& row, int64_t x, int64_t pixels, int64_t c) {
  prefetch_share(row.output, row.output_ahead + x * row.output_step, pixels, c);
  prefetch_share(row.input, row.input_ahead + x * row.groups * row.input_share, pixels, c, row.input_share);
}

/// Some neighbouring pixels by one vector of groups. At an edge, zeros stand in for what lies outside the row.
/// The common window, three sliding taps of one input, has too little work to pay for the general loops.
template <int64_t kPixels, bool kIsAtEdge, bool kIsCommon, class T>
class ForwardTile {
 public:
  HWY_INLINE explicit ForwardTile(const WholeDepthwiseRow<T>& row) : row_(row) {}

  HWY_INLINE void run(int64_t x, int64_t c) {
    const WholeDepthwiseRow<T>& row = row_;
    prefetch_share(row.output, (row.width + x) * row.groups, kPixels, c);
    prefetch_share(row.upcoming, x * row.groups * row.input_share, kPixels, c, row.input_share);
    sums_.fill(V::load(row.bias + c));
    const int64_t left = x * row.stride - row.padding;
    if constexpr (kIsCommon) {
      for (int64_t y = 0; y < row.row_count; ++y)
        add_taps<3>(row.rows[y] + c, left, row.weight + 3 * y * pixel_size_ + c);
    } else {
      add_any_window(left, c);
    }
    store(x, c);
  }

 private:
  using V = Pack<T>;

  HWY_INLINE void add_any_window(int64_t left, int64_t c) {
    const int64_t sliding = row_.stride == row_.dilation ? row_.columns - 2 : 0;
    for (int64_t y = 0; y < row_.row_count; ++y) {
      for (int64_t member = c; member < pixel_size_; member += row_.run_length) {
        const T* input = row_.rows[y] + member;
        const T* taps = row_.weight + y * row_.columns * pixel_size_ + member;
        int64_t tap = 0;
        for (; tap < sliding; tap += 3) add_taps<3>(input, left + tap * row_.dilation, taps + tap * pixel_size_);
        for (; tap < row_.columns; ++tap) add_taps<1>(input, left + tap * row_.dilation, taps + tap * pixel_size_);
      }
    }
  }

  /// Where the stride is the dilation, a pixel's later taps are its neighbours' earlier ones, and share their loads.
  template <int64_t kTaps>
  HWY_INLINE void add_taps(const T* input, int64_t column, const T* taps) {
    static constexpr std::array<T, V::kLanes> kZeros{};
    std::array<V, kTaps> weights;
#pragma GCC unroll 3
    for (int64_t tap = 0; tap < kTaps; ++tap) weights[tap] = V::load(taps + tap * pixel_size_);
    const int64_t step = row_.stride * pixel_size_;
    int64_t at = column * pixel_size_;
#pragma GCC unroll 16
    for (int64_t place = 0; place < kPixels + kTaps - 1; ++place, at += step) {
      const bool is_inside = !kIsAtEdge || static_cast<uint64_t>(at) < row_size_;
      const V value = V::load(is_inside ? input + at : kZeros.data());
#pragma GCC unroll 3
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        if (place >= tap && place - tap < kPixels)
          sums_[place - tap] = mul_add(value, weights[tap], sums_[place - tap]);
      }
    }
  }

  HWY_INLINE void store(int64_t x, int64_t c) const {
    const int64_t lanes = row_.groups - c;
    T* output = row_.output + x * row_.groups + c;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kPixels; ++i, output += row_.groups) {
      if (kIsAtEdge && x + i == row_.width) return;
      lanes >= V::kLanes ? sums_[i].store(output) : sums_[i].store(output, lanes);
    }
  }

  const WholeDepthwiseRow<T>& row_;
  int64_t pixel_size_ = row_.group_inputs * row_.run_length;
  uint64_t row_size_ = static_cast<uint64_t>(row_.input_width * pixel_size_);
  std::array<V, kPixels> sums_;
};

template <int64_t kPixels, bool kIsAtEdge, class T>
HWY_NOINLINE HWY_FLATTEN void forward_pixels(const WholeDepthwiseRow<T>& shared_row, int64_t x) {
  const WholeDepthwiseRow<T> row = shared_row;  // a local copy, which the stores cannot alias
  if (row.columns == 3 && row.group_inputs == 1 && row.stride == row.dilation) {
    for (int64_t c = 0; c < row.groups; c += Pack<T>::kLanes) ForwardTile<kPixels, kIsAtEdge, true, T>(row).run(x, c);
  } else {
    for (int64_t c = 0; c < row.groups; c += Pack<T>::kLanes) ForwardTile<kPixels, kIsAtEdge, false, T>(row).run(x, c);
  }
}

template <class T>
void forward(const WholeDepthwiseRow<T>& row) {
  constexpr int64_t kPixels = 7;  // the sides of most images are multiples of it
  constexpr int64_t kFewPixels = 4;
  const int64_t reach = (kPixels - 1) * row.stride + (row.columns - 1) * row.dilation;
  for (int64_t x = 0; x < row.width; x += kPixels) {
    const int64_t left = x * row.stride - row.padding;
    if (left >= 0 && left + reach < row.input_width) {
      forward_pixels<kPixels, false>(row, x);
    } else {
      row.width - x > kFewPixels ? forward_pixels<kPixels, true>(row, x) : forward_pixels<kFewPixels, true>(row, x);
    }
  }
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
constexpr DepthwiseKernels<T> kDepthwiseKernels{Pack<T>::kLanes, forward<T>, input_gradient<T>, weight_gradient<T>};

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
