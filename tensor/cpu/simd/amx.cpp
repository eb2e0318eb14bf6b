// A strip of a bf16 product on Intel's matrix unit. Its eight registers each hold 16 rows of 16 sums or pairs.

#include <algorithm>
#include <array>
#include <cstddef>
#include <ebb/tensor/cpu/simd/tiles.hpp>

namespace ebb::detail::cpu {

#ifdef __x86_64__
namespace {

constexpr int64_t kSide = 16;

/// As LDTILECFG reads it.
struct alignas(64) TileConfig {
  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved{};
  std::array<uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
  std::array<uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
};
static_assert(sizeof(TileConfig) == 64 && offsetof(TileConfig, row_bytes) == 16 && offsetof(TileConfig, rows) == 48);

// These are assembly because GCC's intrinsics do not tell the compiler which memory they touch.

template <int kTile>
void load_tile(const float* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride * 4), "i"(kTile) : "memory");
}

template <int kTile>
void store_tile(float* to, int64_t stride) {  // NOLINT(readability-non-const-parameter)
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(stride * 4), "i"(kTile) : "memory");
}

/// Registers 0 to 3 hold two by two tiles of sums, 4 and 5 hold A, and 6 and 7 hold B.
template <int kRow, int kColumn>
void add_tile_product() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(2 * kRow + kColumn), "i"(4 + kRow), "i"(6 + kColumn));
}

using Sums = std::array<float, 4 * kSide * kSide>;

void multiply_tiles(const Strip<float>& strip, int64_t row, int64_t column, Sums& sums) {
  const bool is_tall = row + kSide < strip.rows;
  const bool is_wide = column + kSide < strip.columns;
  const int64_t a_stride = strip.rows > 1 ? strip.a_rows[1] - strip.a_rows[0] : 0;
  const float* a = strip.a + strip.a_rows[row] + strip.a_depth[0];
  asm volatile("tilezero %tmm0\ntilezero %tmm1\ntilezero %tmm2\ntilezero %tmm3");
  for (int64_t k = 0; k < strip.depth; k += kSide) {
    const float* b = strip.b + k * strip.b_stride + column;
    load_tile<4>(a + k, a_stride);
    load_tile<6>(b, strip.b_stride);
    add_tile_product<0, 0>();
    if (is_wide) {
      load_tile<7>(b + kSide, strip.b_stride);
      add_tile_product<0, 1>();
    }
    if (!is_tall) continue;
    load_tile<5>(a + kSide * a_stride + k, a_stride);
    add_tile_product<1, 0>();
    if (is_wide) add_tile_product<1, 1>();
  }
  store_tile<0>(sums.data(), 2 * kSide);
  if (is_wide) store_tile<1>(sums.data() + kSide, 2 * kSide);
  if (is_tall) store_tile<2>(sums.data() + 2 * kSide * kSide, 2 * kSide);
  if (is_tall && is_wide) store_tile<3>(sums.data() + 2 * kSide * kSide + kSide, 2 * kSide);
}

/// The registers are released again, so that a host's own use of them is not disturbed, and no thread keeps their
/// state.
void multiply_strip_in_tiles(const Strip<float>& strip) {
  static constexpr TileConfig kConfig;
  asm volatile("ldtilecfg (%0)" ::"r"(&kConfig), "m"(kConfig));
  const auto finish_rows = tile_kernels<float>().finish_rows;
  alignas(64) Sums sums;
  Strip<float> part = strip;
  for (int64_t row = 0; row < strip.rows; row += 2 * kSide) {
    for (int64_t column = 0; column < strip.columns; column += 2 * kSide) {
      multiply_tiles(strip, row, column, sums);
      part.rows = std::min(2 * kSide, strip.rows - row);
      part.columns = std::min(2 * kSide, strip.columns - column);
      part.c = strip.c + column;
      part.c_rows = strip.c_rows + row;
      if (strip.finish.addend != nullptr)
        part.finish.addend = strip.finish.addend + row * strip.finish.addend_row_stride + column;
      finish_rows(part, sums.data(), 2 * kSide);
    }
  }
  asm volatile("tilerelease");
}

}  // namespace

const PairKernels* amx_kernels() {
  static constexpr PairKernels kKernels{multiply_strip_in_tiles, kSide};
  return &kKernels;
}
#else
const PairKernels* amx_kernels() { return nullptr; }
#endif

}  // namespace ebb::detail::cpu
