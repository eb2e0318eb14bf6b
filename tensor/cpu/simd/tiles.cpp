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

constexpr bool kHasPairDots = HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64);

/// The same where each lane of a and b is a pair of bf16. As assembly, it needs no other compiler flags.
template <class T>
HWY_INLINE void add_pair_dot([[maybe_unused]] Pack<T>& sum, [[maybe_unused]] Pack<T> a, [[maybe_unused]] Pack<T> b) {
#if HWY_TARGET == HWY_AVX3
  asm volatile("vdpbf16ps %1, %2, %0" : "+v"(sum.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
#elif HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64
  asm(".arch armv8.2-a+crypto+bf16\nbfdot %0.4s, %1.8h, %2.8h" : "+w"(sum.raw.raw) : "w"(a.raw.raw), "w"(b.raw.raw));
#endif
}

/// How a tile walks the depth. Where cores are shared between hardware threads, every instruction besides the FMAs
/// costs time, so the more regular cases have loops of their own.
enum class Steps : uint8_t {
  single,    // one at a time
  listed,    // four at a time
  adjacent,  // four at a time, from one offset into A
  dense,     // the same, and B's rows are whole vectors without gaps
  fetching,  // the same, and it asks for a part of Strip::ahead
};

/// One tile's part of a Lookahead.
struct Fetcher {
  Fetcher() = default;
  HWY_INLINE Fetcher(Lookahead& ahead, int64_t rows) : address(ahead.address + ahead.offset), stride(ahead.stride) {
    if ((ahead.offset += Lookahead::kBytesEach) < ahead.row_bytes) return;
    ahead = {ahead.address + rows * stride, ahead.rows - rows, ahead.row_bytes, stride};
  }

  HWY_INLINE void fetch_row() {
    constexpr int kIntoLevel2 = 2;
    const auto* lines = reinterpret_cast<const std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
    __builtin_prefetch(lines, 0, kIntoLevel2);
    __builtin_prefetch(lines + Lookahead::kBytesEach / 2, 0, kIntoLevel2);
    address += stride;
  }

  uintptr_t address = 0;
  int64_t stride = 0;
};

/// kRows rows of a strip by kVectors vectors of sums, all in registers.
template <int kRows, int kVectors, class T, bool kInPairs>
class Tile {
 public:
  HWY_INLINE Tile(const Strip<T>& strip, int64_t first_row)
      : last_column_(kVectors > 1 ? strip.columns - V::kLanes : 0) {
    EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
      const T* row = strip.a + strip.a_rows[first_row + r];
      asm("" : "+r"(row));  // or the compiler takes the sum apart, and adds strip.a again at every step
      rows_[r] = row;
      if (rounds(strip)) {
        prefetch_row(strip.halves + (first_row + r) * strip.halves_stride, strip.columns);
      } else {
        prefetch_row(strip.c + strip.c_rows[first_row + r], strip.columns);
      }
      EBB_UNROLLED_FOR (int v = 0; v < kVectors; ++v) sums_[r][v] = V(0);
    }
  }

  template <Steps kSteps>
  HWY_INLINE void multiply(const Strip<T>& strip) {
    const T* b = strip.b;
    const int64_t b_stride = kSteps >= Steps::dense ? kVectors * V::kLanes : strip.b_stride;
    // NOLINTNEXTLINE(misc-const-correctness): for the other steps
    Fetcher fetcher = kSteps == Steps::fetching ? Fetcher(*strip.ahead, strip.depth / 4) : Fetcher();
    if (kSteps >= Steps::dense) last_column_ = (kVectors - 1) * V::kLanes;
    const int64_t* k = strip.a_depth;
    if constexpr (kSteps != Steps::single) {
      for (const int64_t* end = k + (strip.depth & ~int64_t{3}); k != end; k += 4) {
        if (kSteps == Steps::fetching) fetcher.fetch_row();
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
    if (rounds(strip)) return store_rounded(strip, first_row);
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

  static HWY_INLINE bool rounds(const Strip<T>& strip) {
    return kInPairs && HWY_TARGET == HWY_AVX3 && strip.halves != nullptr;
  }

  template <class Element>
  static HWY_INLINE void prefetch_row(const Element* row, int64_t columns) {
    hwy::Prefetch(row);
    if (kVectors > 1) hwy::Prefetch(row + columns - 1);
  }

  HWY_INLINE void store_rounded([[maybe_unused]] const Strip<T>& strip, [[maybe_unused]] int64_t first_row) {
#if HWY_TARGET == HWY_AVX3
    const Finish<T> finish = strip.finish;
    const V beta(finish.accumulate ? 1 : finish.beta);
    const int64_t stride = strip.halves_stride;
    uint16_t* halves = strip.halves + first_row * stride;
    EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r, halves += stride) {
      const T* addend = finish.addend != nullptr ? finish.addend + (first_row + r) * finish.addend_row_stride : nullptr;
      if (finish.accumulate) addend = strip.c + strip.c_rows[first_row + r];
      if (addend != nullptr) {
        EBB_UNROLLED_FOR (int v = 0; v < kVectors; ++v) add_product(sums_[r][v], beta, V::load(addend + column(v)));
      }
      EBB_UNROLLED_FOR (int v = 0; v < kVectors; ++v) {
        __m256i rounded;
        asm("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(sums_[r][v].raw.raw));
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(halves + column(v)), rounded);
      }
    }
#endif
  }

  HWY_INLINE int64_t column(int v) const { return v == kVectors - 1 ? last_column_ : v * V::kLanes; }

  HWY_INLINE void step(int64_t offset, const T* b) {
    std::array<V, kVectors> b_row;
    EBB_UNROLLED_FOR (int v = 0; v < kVectors; ++v) b_row[v] = V::load(b + column(v));
    EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
      const V a(rows_[r][offset]);
      EBB_UNROLLED_FOR (int v = 0; v < kVectors; ++v) {
        if constexpr (kInPairs) {
          add_pair_dot(sums_[r][v], a, b_row[v]);
        } else {
          add_product(sums_[r][v], a, b_row[v]);
        }
      }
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
template <int kRows, int kVectors, Steps kSteps, bool kInPairs, class T>
HWY_NOINLINE void run_tile(const Strip<T>& strip, int64_t first_row) {
  Tile<kRows, kVectors, T, kInPairs> tile(strip, first_row);
  tile.template multiply<kSteps>(strip);
  tile.store(strip, first_row);
}

template <int kVectors, Steps kSteps, bool kInPairs, class T>
void run_tiles(const Strip<T>& strip) {
  constexpr int kRows = tile_rows(kVectors);
  // Two tiles of 4 rows keep more sums in flight than those of 6 and 2.
  const int64_t tall_rows = strip.rows - (kRows == 6 && strip.rows % 6 == 2 ? 8 : 0);
  int64_t row = 0;
  if constexpr (kSteps == Steps::dense && kVectors == kMaxVectors && !kInPairs) {
    for (; row + kRows <= tall_rows && strip.ahead != nullptr && strip.ahead->rows > 0; row += kRows)
      run_tile<kRows, kVectors, Steps::fetching, kInPairs>(strip, row);
  }
  for (; row + kRows <= tall_rows; row += kRows) run_tile<kRows, kVectors, kSteps, kInPairs>(strip, row);
  for (; row + 4 <= strip.rows; row += 4) run_tile<4, kVectors, kSteps, kInPairs>(strip, row);
  for (; row + 2 <= strip.rows; row += 2) run_tile<2, kVectors, Steps::single, kInPairs>(strip, row);
  if (row < strip.rows) run_tile<1, kVectors, Steps::single, kInPairs>(strip, row);
}

template <int kVectors, bool kInPairs, class T>
void strip_of(const Strip<T>& strip) {
  constexpr int64_t kWidth = kVectors * Pack<T>::kLanes;
  if constexpr (std::integral<T> || Pack<T>::kLanes == 1) {
    run_tiles<kVectors, Steps::single, kInPairs>(strip);
  } else if (!strip.steps_are_adjacent) {
    run_tiles<kVectors, Steps::listed, kInPairs>(strip);
  } else if (strip.b_stride == kWidth && strip.columns == kWidth) {
    run_tiles<kVectors, Steps::dense, kInPairs>(strip);
  } else {
    run_tiles<kVectors, Steps::adjacent, kInPairs>(strip);
  }
}

template <class T, bool kInPairs, int kVectors = kMaxVectors>
void multiply_strip(const Strip<T>& strip) {
  if constexpr (kVectors > 1) {
    if (strip.columns <= (kVectors - 1) * Pack<T>::kLanes) {
      multiply_strip<T, kInPairs, kVectors - 1>(strip);
      return;
    }
  }
  strip_of<kVectors, kInPairs>(strip);
}

template <class T>
HWY_FLATTEN void finish_rows(const Strip<T>& shared_strip, const T* sums, int64_t stride) {
  using V = Pack<T>;
  const Strip<T> strip = shared_strip;  // a local copy, which the stores cannot alias
  const Finish<T>& finish = strip.finish;
  for (int64_t row = 0; row < strip.rows; ++row) {
    T* result = strip.c + strip.c_rows[row];
    for_each_pack<T>(strip.columns, [&](auto io, int64_t i) {
      V value = V(finish.alpha) * V::load(sums + row * stride + i);
      if (finish.accumulate) {
        value = value + io.load(result + i);
      } else if (finish.addend != nullptr) {
        value = value + V(finish.beta) * io.load(finish.addend + row * finish.addend_row_stride + i);
      }
      io.store(value, result + i);
    });
  }
}

template <class T>
constexpr TileKernels<T> kTileKernels{Pack<T>::kLanes, kMaxVectors, multiply_strip<T, false>, finish_rows<T>};

constexpr PairKernels kPairKernels = [] {
  if constexpr (kHasPairDots) return PairKernels{multiply_strip<float, kHasPairDots>, 1, HWY_TARGET == HWY_AVX3};
  return PairKernels{};
}();

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

template <class T>
const TileKernels<T>& tile_kernels() {
  return EBB_FOR_CURRENT_TARGET(kTileKernels<T>);
}

const PairKernels* pair_kernels() {
  if (may_use_amx()) return amx_kernels();
  return current_extensions().bf16_dots ? &EBB_FOR_CURRENT_TARGET(kPairKernels) : nullptr;
}

template const TileKernels<float>& tile_kernels();
template const TileKernels<double>& tile_kernels();
template const TileKernels<int32_t>& tile_kernels();
template const TileKernels<int64_t>& tile_kernels();

}  // namespace ebb::detail::cpu
#endif
