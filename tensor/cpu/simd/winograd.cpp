#include <ebb/tensor/cpu/simd/targets.hpp>
#include <ebb/tensor/cpu/simd/winograd.hpp>

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

/// The transforms along one axis. `gradient` is the transpose of `output`, and `taps` that of `filter`.
template <int kSide, class T>
struct Rule;

/// A filter of one row needs none down the columns.
template <class T>
struct Rule<1, T> {
  using Line = std::array<Pack<T>, 1>;

  static HWY_INLINE Line same(const Line& line) { return line; }
  static constexpr auto input = same, output = same, gradient = same, filter = same, taps = same;
};

template <class T>
struct Rule<2, T> {
  using V = Pack<T>;
  template <size_t kCount>
  using Line = std::array<V, kCount>;

  static HWY_INLINE Line<4> input(const Line<4>& d) { return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}; }
  static HWY_INLINE Line<2> output(const Line<4>& m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }
  static HWY_INLINE Line<4> gradient(const Line<2>& g) { return {g[0], g[0] + g[1], g[0] - g[1], -g[1]}; }
  static HWY_INLINE Line<4> filter(const Line<3>& w) {
    return {w[0], V(0.5) * (w[0] + w[2] + w[1]), V(0.5) * (w[0] + w[2] - w[1]), w[2]};
  }
  static HWY_INLINE Line<3> taps(const Line<4>& m) {
    return {mul_add(V(0.5), m[1] + m[2], m[0]), V(0.5) * (m[1] - m[2]), mul_add(V(0.5), m[1] + m[2], m[3])};
  }
  static HWY_INLINE V finish(V sum) { return sum; }
};

/// Interpolates at 0, 1, -1, 1/2, -2 and infinity, which rounds three times better than the usual ±1 and ±2. The
/// filter's factors are 15 times too large, and so whole. Small whole numbers then give exact sums, as they do
/// directly.
template <class T>
struct Rule<4, T> {
  using V = Pack<T>;
  template <size_t kCount>
  using Line = std::array<V, kCount>;

  static HWY_INLINE V plus(V sum, T factor, V x) { return mul_add(V(factor), x, sum); }

  static HWY_INLINE Line<6> input(const Line<6>& d) {
    const V odd = d[3] - d[1];
    const V even = d[4] - d[2];
    return {plus(d[0] - d[2] + even, 1.5, odd),
            plus(even + odd, 1.5, d[3] + d[2]),
            plus(even - odd, 1.5, d[3] - d[2]),
            plus(even, 2, odd),
            plus(even, -0.5, odd),
            plus(d[5] - d[3] - odd, 1.5, even)};
  }
  static HWY_INLINE Line<4> output(const Line<6>& m) {
    const V even = m[1] + m[2];
    const V odd = m[1] - m[2];
    return {m[0] + even + (m[3] + m[4]), plus(plus(odd, 0.5, m[3]), -2, m[4]), plus(plus(even, 0.25, m[3]), 4, m[4]),
            plus(plus(odd + m[5], 0.125, m[3]), -8, m[4])};
  }
  static HWY_INLINE Line<6> gradient(const Line<4>& g) {
    const auto at = [&](T point) HWY_ATTR { return plus(g[0], point, plus(g[1], point, plus(g[2], point, g[3]))); };
    return {g[0], g[0] + g[2] + (g[1] + g[3]), g[0] + g[2] - (g[1] + g[3]), at(0.5), at(-2), g[3]};
  }
  static HWY_INLINE Line<6> filter(const Line<3>& w) {
    return {V(15) * w[0],
            V(5) * (w[0] + w[2] + w[1]),
            V(-5) * (w[0] + w[2] - w[1]),
            V(-4) * plus(plus(w[2], 2, w[1]), 4, w[0]),
            plus(plus(w[0], -2, w[1]), 4, w[2]),
            V(15) * w[2]};
  }
  static HWY_INLINE Line<3> taps(const Line<6>& m) {
    const V even = V(5) * (m[1] - m[2]);
    return {plus(plus(even + m[4], -16, m[3]), 15, m[0]), plus(plus(V(5) * (m[1] + m[2]), -8, m[3]), -2, m[4]),
            plus(plus(even, 4, m[4] - m[3]), 15, m[5])};
  }
  /// Divides by 15², with a correction that makes a whole quotient exact.
  static HWY_INLINE V finish(V sum) {
    const V guess = sum * V(T{1} / 225);
    return plus(guess, T{1} / 225, plus(sum, -225, guess));
  }
};

/// The last pack overlaps the one before.
template <class T, class Visit>
HWY_INLINE void for_each_channel_pack(int64_t channels, const Visit& visit) {
  for (int64_t c = 0; c < channels; c += Pack<T>::kLanes) visit(std::min(c, channels - Pack<T>::kLanes));
}

/// How many packs a transform takes.
template <class Result, class V, size_t kCount>
constexpr int64_t inputs_of(Result (* /*transform*/)(const std::array<V, kCount>&)) {
  return kCount;
}

/// Applies `kDown` to the columns of a square and then `kAlong` to its rows, and calls `take(row, column, pack)`.
template <auto kDown, auto kAlong, class T, class Take>
HWY_INLINE void transform_square(const T* from, int64_t row_stride, int64_t column_stride, const Take& take) {
  constexpr int64_t kHeight = inputs_of(kDown);
  constexpr int64_t kWidth = inputs_of(kAlong);
  using Column = std::array<Pack<T>, kHeight>;
  using Row = std::array<Pack<T>, kWidth>;
  constexpr int64_t kRows = std::tuple_size_v<decltype(kDown(Column()))>;
  constexpr int64_t kColumns = std::tuple_size_v<decltype(kAlong(Row()))>;
  std::array<Row, kRows> rows;
  EBB_UNROLLED_FOR (int64_t x = 0; x < kWidth; ++x, from += column_stride) {
    Column column;
    EBB_UNROLLED_FOR (int64_t y = 0; y < kHeight; ++y) column[y] = Pack<T>::load(from + y * row_stride);
    const auto results = kDown(column);
    EBB_UNROLLED_FOR (int64_t y = 0; y < kRows; ++y) rows[y][x] = results[y];
  }
  EBB_UNROLLED_FOR (int64_t y = 0; y < kRows; ++y) {
    const auto results = kAlong(rows[y]);
    EBB_UNROLLED_FOR (int64_t x = 0; x < kColumns; ++x) take(y, x, results[x]);
  }
}

template <auto kDown, auto kAlong, class T>
HWY_FLATTEN void spread(const WinogradTiles<T>& shared_tiles) {
  const WinogradTiles<T> t = shared_tiles;  // a local copy, which the stores cannot alias
  for (int64_t tile = 0; tile < t.count; ++tile) {
    for_each_channel_pack<T>(t.channels, [&](int64_t c) {
      T* to = t.planes + tile * t.tile_stride + c;
      transform_square<kDown, kAlong>(t.pixels + tile * t.square_stride + c, t.row_stride, t.pixel_stride,
                                      [&](int64_t, int64_t, Pack<T> value) {
                                        value.store(to);
                                        to += t.plane_stride;
                                        asm("" : "+r"(to));  // or the compiler keeps each plane's offset in memory
                                      });
    });
  }
}

template <int kHeight, int kSide, class T>
HWY_FLATTEN void gather_filter(const WinogradTiles<T>& shared_tiles) {
  const WinogradTiles<T> t = shared_tiles;
  for (int64_t tile = 0; tile < t.count; ++tile) {
    for_each_channel_pack<T>(t.channels, [&](int64_t c) {
      T* to = t.pixels + tile * t.square_stride + c;
      transform_square<Rule<kHeight, T>::taps, Rule<kSide, T>::taps>(
          t.planes + tile * t.tile_stride + c, (kSide + 2) * t.plane_stride, t.plane_stride,
          [&](int64_t y, int64_t x, Pack<T> value) {
            Rule<kSide, T>::finish(value).store(to + y * t.row_stride + x * t.pixel_stride);
          });
    });
  }
}

/// Whether no pixel is much smaller than the largest, in all its channels. In a tile of 2×2, no output depends on a
/// pixel outside its window, so there it does not matter.
template <int kSide, class T>
HWY_INLINE bool are_alike(const std::array<std::array<Pack<T>, kSide>, kSide>& sizes, int64_t height, int64_t width) {
  constexpr T kLeastShare = T{1} / 64;
  const typename Pack<T>::Tag tag;
  auto largest = sizes[0][0].raw;
  EBB_UNROLLED_FOR (int i = 1; i < kSide * kSide; ++i) largest = hn::Max(largest, sizes[i / kSide][i % kSide].raw);
  const Pack<T> least = Pack<T>(kLeastShare) * hn::MaxOfLanes(tag, largest);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      if (hn::AllTrue(tag, sizes[y][x] < least)) return false;
    }
  }
  return true;
}

template <int kHeight, int kSide, class T>
HWY_FLATTEN uint64_t gather_output(const WinogradTiles<T>& shared_tiles, const T* biases, int64_t height,
                                   int64_t all_width) {
  using V = Pack<T>;
  const WinogradTiles<T> t = shared_tiles;
  uint64_t doubts = 0;
  for (int64_t tile = 0; tile < t.count; ++tile) {
    const int64_t width = std::min<int64_t>(kSide, all_width - tile * kSide);
    std::array<std::array<V, kSide>, kSide> sizes;
    for (auto& row : sizes) row.fill(V(0));
    std::array<V, kSide> totals = sizes[0];  // of all values, which are finite only if those are
    for_each_channel_pack<T>(t.channels, [&](int64_t c) {
      T* to = t.pixels + tile * t.square_stride + c;
      const V bias = V::load(biases + c);
      transform_square<Rule<kHeight, T>::output, Rule<kSide, T>::output>(
          t.planes + tile * t.tile_stride + c, (kSide + 2) * t.plane_stride, t.plane_stride,
          [&](int64_t y, int64_t x, V value) {
            totals[x] = totals[x] + value;
            if (kSide > 2) sizes[y][x] = hn::Max(sizes[y][x].raw, hn::Abs(value.raw));
            if (y < height && x < width)
              (Rule<kSide, T>::finish(value) + bias).store(to + y * t.row_stride + x * t.pixel_stride);
          });
    });
    for (int x = 1; x < kSide; ++x) totals[0] = totals[0] + totals[x];
    const bool is_sound =
        std::isfinite(sum_of_lanes(totals[0])) && (kSide == 2 || are_alike<kSide, T>(sizes, height, width));
    doubts |= uint64_t{!is_sound} << static_cast<uint64_t>(tile);
  }
  return doubts;
}

template <int kHeight, int kSide, class T, class Down = Rule<kHeight, T>, class Along = Rule<kSide, T>>
constexpr WinogradKernels<T> kKernelsOf{spread<Down::input, Along::input, T>, spread<Down::filter, Along::filter, T>,
                                        spread<Down::gradient, Along::gradient, T>, gather_filter<kHeight, kSide, T>,
                                        gather_output<kHeight, kSide, T>};

template <class T, int kLargest = std::same_as<T, float> ? 4 : 2>
constexpr std::array kWinogradKernels{kKernelsOf<1, 2, T>, kKernelsOf<2, 2, T>, kKernelsOf<kLargest, kLargest, T>};

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
const WinogradKernels<T>& winograd_kernels(Size2d tile) {
  return EBB_FOR_CURRENT_TARGET(kWinogradKernels<T>)[tile.height / 2];
}

template const WinogradKernels<float>& winograd_kernels(Size2d);
template const WinogradKernels<double>& winograd_kernels(Size2d);

}  // namespace ebb::detail::cpu
#endif
