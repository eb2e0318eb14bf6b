#include <ebb/tensor/cpu/simd/targets.hpp>
#include <ebb/tensor/cpu/simd/tiles.hpp>

#include <hwy/cache_control.h>

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/tiles.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

// Only fully unrolled loops let the arrays of packs live in registers. With a sanitizer they take minutes to compile.
#ifdef __SANITIZE_ADDRESS__
#define EBB_UNROLLED_FOR for
#else
#define EBB_UNROLLED_FOR _Pragma("GCC unroll 24") for
#endif

constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON;
constexpr int kMaxVectors = kHas32Registers ? 4 : 3;

/// As many as leave registers for one row of B and one value of A, and for the rows' addresses.
constexpr int tile_rows(int vectors) { return std::min(8, (kHas32Registers ? 24 : 12) / vectors); }

/// sum += a b, in the register that holds the sum. Left to choose the form of the instruction, GCC moves an
/// unrolled tile's sums around until some spill.
template <class T>
HWY_INLINE void add_product(Pack<T>& sum, Pack<T> a, Pack<T> b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if constexpr (std::same_as<T, float>) {
    asm volatile("vfmadd231ps %1, %2, %0" : "+v"(sum.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
    return;
  } else if constexpr (std::same_as<T, double>) {
    asm volatile("vfmadd231pd %1, %2, %0" : "+v"(sum.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
    return;
  }
#endif
  sum = mul_add(a, b, sum);
}

/// How a tile walks the depth. Where cores are shared between hardware threads, every instruction besides the FMAs
/// costs time, so the more regular cases have loops of their own.
enum class Steps : uint8_t {
  single,    // one at a time
  listed,    // four at a time
  adjacent,  // four at a time, from one offset into A
  dense,     // the same, and B's rows are whole vectors without gaps
};

/// kRows rows of a strip by kVectors vectors of sums, all in registers.
template <int kRows, int kVectors, class T>
class Tile {
 public:
  HWY_INLINE Tile(const Strip<T>& strip, int64_t first_row)
      : last_column_(kVectors > 1 ? strip.columns - V::kLanes : 0) {
    EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
      const T* row = strip.a + strip.a_rows[first_row + r];
      asm("" : "+r"(row));  // or the compiler takes the sum apart, and adds strip.a again at every step
      rows_[r] = row;
      const T* result = strip.c + strip.c_rows[first_row + r];
      hwy::Prefetch(result);
      if (kVectors > 1) hwy::Prefetch(result + strip.columns - 1);
      EBB_UNROLLED_FOR (int v = 0; v < kVectors; ++v) sums_[r][v] = V(0);
    }
  }

  template <Steps kSteps>
  HWY_INLINE void multiply(const Strip<T>& strip) {
    const T* b = strip.b;
    const int64_t b_stride = kSteps == Steps::dense ? kVectors * V::kLanes : strip.b_stride;
    if (kSteps == Steps::dense) last_column_ = (kVectors - 1) * V::kLanes;
    const int64_t* k = strip.a_depth;
    if constexpr (kSteps != Steps::single) {
      for (const int64_t* end = k + (strip.depth & ~int64_t{3}); k != end; k += 4) {
        EBB_UNROLLED_FOR (int i = 0; i < 4; ++i, b += b_stride) step(kSteps == Steps::listed ? k[i] : k[0] + i, b);
      }
    }
    for (const int64_t* end = strip.a_depth + strip.depth; k != end; ++k, b += b_stride) step(*k, b);
  }

  /// Row by row, because the rows of a convolution's patches may overlap.
  HWY_INLINE void store(const Strip<T>& strip, int64_t first_row) {
    const Finish<T>& finish = strip.finish;
    T* const c = strip.c;
    const int64_t* c_rows = strip.c_rows + first_row;
    if (finish.alpha != 1) {
      const V alpha(finish.alpha);
      EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
        EBB_UNROLLED_FOR (int v = 0; v < kVectors; ++v) sums_[r][v] = alpha * sums_[r][v];
      }
    }
    if (finish.accumulate) {
      EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) store_row(r, c + c_rows[r], V(1), c + c_rows[r]);
    } else if (finish.addend != nullptr) {
      const V beta(finish.beta);
      const int64_t stride = finish.addend_row_stride;
      const T* addend = finish.addend + first_row * stride;
      EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r, addend += stride) store_row(r, c + c_rows[r], beta, addend);
    } else {
      EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) store_row(r, c + c_rows[r]);
    }
  }

 private:
  using V = Pack<T>;

  HWY_INLINE int64_t column(int v) const { return v == kVectors - 1 ? last_column_ : v * V::kLanes; }

  HWY_INLINE void step(int64_t offset, const T* b) {
    std::array<V, kVectors> b_row;
    EBB_UNROLLED_FOR (int v = 0; v < kVectors; ++v) b_row[v] = V::load(b + column(v));
    EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
      const V a(rows_[r][offset]);
      EBB_UNROLLED_FOR (int v = 0; v < kVectors; ++v) add_product(sums_[r][v], a, b_row[v]);
    }
  }

  HWY_INLINE void store_row(int r, T* result) const {
    EBB_UNROLLED_FOR (int v = 0; v < kVectors; ++v) sums_[r][v].store(result + column(v));
  }

  HWY_INLINE void store_row(int r, T* result, V factor, const T* addend) {
    EBB_UNROLLED_FOR (int v = 0; v < kVectors; ++v) add_product(sums_[r][v], factor, V::load(addend + column(v)));
    store_row(r, result);
  }

  int64_t last_column_;
  std::array<const T*, kRows> rows_;
  std::array<std::array<V, kVectors>, kRows> sums_;
};

/// Not inlined, so that nothing else competes with the sums for registers.
template <int kRows, int kVectors, Steps kSteps, class T>
HWY_NOINLINE void run_tile(const Strip<T>& strip, int64_t first_row) {
  Tile<kRows, kVectors, T> tile(strip, first_row);
  tile.template multiply<kSteps>(strip);
  tile.store(strip, first_row);
}

template <int kVectors, Steps kSteps, class T>
void run_tiles(const Strip<T>& strip) {
  constexpr int kRows = tile_rows(kVectors);
  // Two tiles of 4 rows keep more sums in flight than those of 6 and 2.
  const int64_t tall_rows = strip.rows - (kRows == 6 && strip.rows % 6 == 2 ? 8 : 0);
  int64_t row = 0;
  for (; row + kRows <= tall_rows; row += kRows) run_tile<kRows, kVectors, kSteps>(strip, row);
  for (; row + 4 <= strip.rows; row += 4) run_tile<4, kVectors, kSteps>(strip, row);
  for (; row + 2 <= strip.rows; row += 2) run_tile<2, kVectors, Steps::single>(strip, row);
  if (row < strip.rows) run_tile<1, kVectors, Steps::single>(strip, row);
}

template <int kVectors, class T>
void strip_of(const Strip<T>& strip) {
  constexpr int64_t kWidth = kVectors * Pack<T>::kLanes;
  if constexpr (std::integral<T> || Pack<T>::kLanes == 1) {
    run_tiles<kVectors, Steps::single>(strip);
  } else if (!strip.steps_are_adjacent) {
    run_tiles<kVectors, Steps::listed>(strip);
  } else if (strip.b_stride == kWidth && strip.columns == kWidth) {
    run_tiles<kVectors, Steps::dense>(strip);
  } else {
    run_tiles<kVectors, Steps::adjacent>(strip);
  }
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

template <class T>
void store_narrow(const Strip<T>& shared_strip, const T* sums, int64_t stride) {
  using V = Pack<T>;
  const Strip<T> strip = shared_strip;  // a local copy, which the stores cannot alias
  const Finish<T>& finish = strip.finish;
  for (int64_t row = 0; row < strip.rows; ++row) {
    T* result = strip.c + strip.c_rows[row];
    V value = V(finish.alpha) * V::load(sums + row * stride);
    if (finish.accumulate) {
      value = value + V::load(result, strip.columns);
    } else if (finish.addend != nullptr) {
      value = value + V(finish.beta) * V::load(finish.addend + row * finish.addend_row_stride, strip.columns);
    }
    value.store(result, strip.columns);
  }
}

/// kRows rows at once, each with kSums independent sums.
template <int kRows, int kSums, class T>
HWY_INLINE void dot_tile(const T* a, int64_t stride, const T* x, int64_t depth, T* y, int64_t y_stride) {
  using V = Pack<T>;
  std::array<std::array<V, kSums>, kRows> sums;
  EBB_UNROLLED_FOR (int i = 0; i < kRows * kSums; ++i) sums[i / kSums][i % kSums] = V(0);
  int64_t k = 0;
  for (; k + kSums * V::kLanes <= depth; k += kSums * V::kLanes) {
    EBB_UNROLLED_FOR (int s = 0; s < kSums; ++s) {
      const int64_t at = k + s * V::kLanes;
      const V factor = V::load(x + at);
      EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
        sums[r][s] = mul_add(V::load(a + r * stride + at), factor, sums[r][s]);
      }
    }
  }
  for (; k + V::kLanes <= depth; k += V::kLanes) {
    const V factor = V::load(x + k);
    EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) sums[r][0] = mul_add(V::load(a + r * stride + k), factor, sums[r][0]);
  }
  EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
    EBB_UNROLLED_FOR (int s = 1; s < kSums; ++s) sums[r][0] = sums[r][0] + sums[r][s];
    T sum = sum_of_lanes(sums[r][0]);
    for (int64_t rest = k; rest < depth; ++rest) sum += a[r * stride + rest] * x[rest];
    y[r * y_stride] = sum;
  }
}

template <class T>
void dot_rows(const T* a, int64_t stride, int64_t rows, const T* x, int64_t depth, T* y) {
  // One row from each quarter: four long streams suit the prefetcher better than many that end with their row.
  const int64_t quarter = rows / 4;
  int64_t row = 0;
  for (; row < quarter; ++row) dot_tile<4, 2>(a + row * stride, quarter * stride, x, depth, y + row, quarter);
  for (row *= 4; row < rows; ++row) dot_tile<1, 4>(a + row * stride, 0, x, depth, y + row, 0);
}

/// Adds kColumns columns to one pack of y, or to the `count` lanes that end it.
template <int kColumns, class T, class... Count>
HWY_INLINE void add_pack(const T* a, int64_t stride, const std::array<Pack<T>, kColumns>& x, T* y, Count... count) {
  Pack<T> sum = Pack<T>::load(y, count...);
  EBB_UNROLLED_FOR (int k = 0; k < kColumns; ++k) sum = mul_add(Pack<T>::load(a + k * stride, count...), x[k], sum);
  sum.store(y, count...);
}

template <int kColumns, class T>
HWY_INLINE void add_some_columns(const T* a, int64_t stride, int64_t rows, const T* x, T* y) {
  std::array<Pack<T>, kColumns> factors;
  EBB_UNROLLED_FOR (int k = 0; k < kColumns; ++k) factors[k] = Pack<T>(x[k]);
  int64_t row = 0;
  for (; row + Pack<T>::kLanes <= rows; row += Pack<T>::kLanes) add_pack<kColumns>(a + row, stride, factors, y + row);
  if (row < rows) add_pack<kColumns>(a + row, stride, factors, y + row, rows - row);
}

template <class T>
void add_columns(const T* a, int64_t stride, int64_t rows, const T* x, int64_t depth, T* y) {
  std::fill_n(y, rows, T{0});
  int64_t k = 0;
  for (; k + 8 <= depth; k += 8) add_some_columns<8>(a + k * stride, stride, rows, x + k, y);
  for (; k < depth; ++k) add_some_columns<1>(a + k * stride, stride, rows, x + k, y);
}

template <class T>
constexpr TileKernels<T> kTileKernels{Pack<T>::kLanes, kMaxVectors, multiply_strip<T>,
                                      store_narrow<T>, dot_rows<T>, add_columns<T>};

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
