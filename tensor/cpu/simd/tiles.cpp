#include <ebb/tensor/cpu/simd/tiles.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>
#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/tiles.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

// Only fully unrolled loops let the arrays of packs live in registers.
#define EBB_UNROLLED _Pragma("GCC unroll 8")

constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON;
constexpr int kBestVectors = kHas32Registers ? 4 : 2;
constexpr int kMaxVectors = kHas32Registers ? 4 : 3;

/// As many as leave registers for one row of B and one value of A, and for the rows' addresses.
constexpr int tile_rows(int vectors) { return std::min(8, (kHas32Registers ? 24 : 12) / vectors); }

/// The register tile: kRows rows from `first`, by kVectors vectors.
template <int kRows, int kVectors, class T>
HWY_INLINE void tile(const Strip<T>& strip, int64_t first) {
  using V = Pack<T>;
  std::array<int64_t, kVectors> columns;
  EBB_UNROLLED for (int v = 0; v < kVectors; ++v) columns[v] = v * V::kLanes;
  if (kVectors > 1) columns.back() = strip.columns - V::kLanes;

  std::array<const T*, kRows> rows;
  std::array<std::array<V, kVectors>, kRows> sums;
  EBB_UNROLLED for (int r = 0; r < kRows; ++r) {
    rows[r] = strip.a + strip.a_rows[first + r];
    EBB_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = V(0);
  }

  const T* b = strip.b;
  const int64_t b_stride = strip.b_stride;
  const int64_t* end = strip.a_depth + strip.depth;
  const int64_t* k = strip.a_depth;
  do {
    std::array<V, kVectors> b_row;
    EBB_UNROLLED for (int v = 0; v < kVectors; ++v) b_row[v] = V::load(b + columns[v]);
    EBB_UNROLLED for (int r = 0; r < kRows; ++r) {
      const V a(rows[r][*k]);
      EBB_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = mul_add(a, b_row[v], sums[r][v]);
    }
    b += b_stride;
  } while (++k != end);

  const Finish<T> finish = strip.finish;
  T* const c = strip.c;
  const int64_t* const c_rows = strip.c_rows + first;
  EBB_UNROLLED for (int r = 0; r < kRows; ++r) {
    T* result = c + c_rows[r];
    std::array<V, kVectors>& row = sums[r];
    if (finish.alpha != 1) {
      EBB_UNROLLED for (int v = 0; v < kVectors; ++v) row[v] = V(finish.alpha) * row[v];
    }
    if (finish.accumulate) {
      EBB_UNROLLED for (int v = 0; v < kVectors; ++v) row[v] = row[v] + V::load(result + columns[v]);
    } else if (finish.addend != nullptr) {
      const T* addend = finish.addend + (first + r) * finish.addend_row_stride;
      EBB_UNROLLED for (int v = 0; v < kVectors; ++v) row[v] = mul_add(V(finish.beta), V::load(addend + columns[v]), row[v]);
    }
    if (finish.relu) {
      EBB_UNROLLED for (int v = 0; v < kVectors; ++v) row[v] = select(row[v] < V(0), V(0), row[v]);
    }
    EBB_UNROLLED for (int v = 0; v < kVectors; ++v) row[v].store(result + columns[v]);
  }
}

template <int kRows, int kVectors, class T>
HWY_NOINLINE int64_t tiles(const Strip<T>& strip, int64_t first, int64_t end) {
  for (; first + kRows <= end; first += kRows) tile<kRows, kVectors>(strip, first);
  return first;
}

template <int kVectors, class T>
void strip_of(const Strip<T>& strip) {
  constexpr int kRows = tile_rows(kVectors);
  // Two tiles of 4 rows keep more sums in flight than those of 6 and 2.
  const bool ends_in_fours = kRows == 6 && strip.rows % 6 == 2;
  int64_t row = tiles<kRows, kVectors>(strip, 0, strip.rows - (ends_in_fours ? 8 : 0));
  if (row + 4 <= strip.rows) row = tiles<4, kVectors>(strip, row, strip.rows);
  if (row + 2 <= strip.rows) row = tiles<2, kVectors>(strip, row, strip.rows);
  if (row < strip.rows) tiles<1, kVectors>(strip, row, strip.rows);
}

template <class T, int kVectors = kMaxVectors>
void multiply_strip(const Strip<T>& strip) {
  if constexpr (kVectors > 1) {
    if (strip.columns <= (kVectors - 1) * Pack<T>::kLanes) {
      multiply_strip<T, kVectors - 1>(strip);
      return;
    }
  }
  strip_of<kVectors>(strip);
}

/// kRows rows at once, each with kSums independent sums.
template <int kRows, int kSums, class T>
HWY_INLINE void dot_tile(const T* a, int64_t stride, const T* x, int64_t depth, T* y) {
  using V = Pack<T>;
  std::array<std::array<V, kSums>, kRows> sums;
  EBB_UNROLLED for (int i = 0; i < kRows * kSums; ++i) sums[i / kSums][i % kSums] = V(0);
  int64_t k = 0;
  for (; k + kSums * V::kLanes <= depth; k += kSums * V::kLanes) {
    EBB_UNROLLED for (int s = 0; s < kSums; ++s) {
      const int64_t at = k + s * V::kLanes;
      const V factor = V::load(x + at);
      EBB_UNROLLED for (int r = 0; r < kRows; ++r) sums[r][s] = mul_add(V::load(a + r * stride + at), factor, sums[r][s]);
    }
  }
  for (; k + V::kLanes <= depth; k += V::kLanes) {
    const V factor = V::load(x + k);
    EBB_UNROLLED for (int r = 0; r < kRows; ++r) sums[r][0] = mul_add(V::load(a + r * stride + k), factor, sums[r][0]);
  }
  EBB_UNROLLED for (int r = 0; r < kRows; ++r) {
    EBB_UNROLLED for (int s = 1; s < kSums; ++s) sums[r][0] = sums[r][0] + sums[r][s];
    T sum = sum_of_lanes(sums[r][0]);
    for (int64_t rest = k; rest < depth; ++rest) sum += a[r * stride + rest] * x[rest];
    y[r] = sum;
  }
}

template <class T>
void dot_rows(const T* a, int64_t stride, int64_t rows, const T* x, int64_t depth, T* y) {
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4) dot_tile<4, 2>(a + row * stride, stride, x, depth, y + row);
  for (; row < rows; ++row) dot_tile<1, 4>(a + row * stride, stride, x, depth, y + row);
}

/// Adds kColumns columns to one pack of y, or to the `count` lanes that end it.
template <int kColumns, class T, class... Count>
HWY_INLINE void add_pack(const T* a, int64_t stride, const std::array<Pack<T>, kColumns>& x, T* y, Count... count) {
  Pack<T> sum = Pack<T>::load(y, count...);
  EBB_UNROLLED for (int k = 0; k < kColumns; ++k) sum = mul_add(Pack<T>::load(a + k * stride, count...), x[k], sum);
  sum.store(y, count...);
}

template <int kColumns, class T>
HWY_INLINE void add_some_columns(const T* a, int64_t stride, int64_t rows, const T* x, T* y) {
  std::array<Pack<T>, kColumns> factors;
  EBB_UNROLLED for (int k = 0; k < kColumns; ++k) factors[k] = Pack<T>(x[k]);
  int64_t row = 0;
  for (; row + Pack<T>::kLanes <= rows; row += Pack<T>::kLanes) add_pack<kColumns>(a + row, stride, factors, y + row);
  if (row < rows) add_pack<kColumns>(a + row, stride, factors, y + row, rows - row);
}

template <class T>
void add_columns(const T* a, int64_t stride, int64_t rows, const T* x, int64_t depth, T* y) {
  std::fill_n(y, rows, T{0});
  int64_t k = 0;
  for (; k + 4 <= depth; k += 4) add_some_columns<4>(a + k * stride, stride, rows, x + k, y);
  for (; k < depth; ++k) add_some_columns<1>(a + k * stride, stride, rows, x + k, y);
}

template <class T>
constexpr TileKernels<T> kTileKernels{Pack<T>::kLanes, kBestVectors, kMaxVectors, multiply_strip<T>, dot_rows<T>, add_columns<T>};

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {


template <class T>
const TileKernels<T>& tile_kernels() {
  return EBB_FOR_CURRENT_TARGET(kTileKernels<T>);
}

template const TileKernels<float>& tile_kernels();
template const TileKernels<double>& tile_kernels();
template const TileKernels<int32_t>& tile_kernels();
template const TileKernels<int64_t>& tile_kernels();

}  // namespace ebb::detail::cpu
#endif
