#include <ebb/tensor/cpu/simd/byte_dots.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

#include <cmath>
#include <cstring>

#ifdef __aarch64__
#define EBB_IN_VECTOR "+w"
#else
#define EBB_IN_VECTOR "+v"
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/byte_dots.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

#include <ebb/tensor/cpu/simd/narrow.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)

/// x86 multiplies unsigned bytes by signed ones, so there a weight has this added. Without VNNI, whole bytes would
/// overflow so, and they stay signed.
constexpr int weight_offset(bool has_nibbles) {
  if (HWY_TARGET == HWY_NEON) return 0;
  if (has_nibbles) return 8;
  return HWY_TARGET == HWY_AVX3 ? 128 : 0;
}

/// Adds the four products of each lane's bytes. With nibbles, AVX2 sums in the lane's halves, which a block cannot
/// fill.
template <bool kHasNibbles, class Words>
HWY_INLINE Words add_dots(Words sums, Words weights, Words values) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(weights.raw), "v"(values.raw));
#elif HWY_TARGET == HWY_AVX2
  if constexpr (kHasNibbles) return Words{_mm256_add_epi16(sums.raw, _mm256_maddubs_epi16(weights.raw, values.raw))};
  // With the signs moved to the values, two products fit in 16 bits.
  const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(weights.raw), _mm256_sign_epi8(values.raw, weights.raw));
  sums = sums + Words{_mm256_madd_epi16(pairs, _mm256_set1_epi16(1))};
#else
  asm(".arch armv8.2-a+crypto+dotprod\nsdot %0.4s, %1.16b, %2.16b"
      : "+w"(sums.raw)
      : "w"(weights.raw), "w"(values.raw));
#endif
  return sums;
}

/// A block's sums begin and end with these two, which bring in SourceBlock::start.
template <class Words>
HWY_INLINE Words begin_dots(Words start) {
  return HWY_TARGET == HWY_AVX3 ? start : hn::Zero(hn::DFromV<Words>());
}

template <bool kHasNibbles, class Words>
HWY_INLINE Words end_dots(Words sums, [[maybe_unused]] Words start) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (kHasNibbles) return Words{_mm256_madd_epi16(sums.raw, _mm256_set1_epi16(1))} + start;
#endif
  return sums;
}

// A block is one piece, or two.
using PieceTag = hn::CappedTag<int32_t, kBlockValues / 4>;
using ByteTag = hn::Repartition<uint8_t, PieceTag>;
using RealTag = hn::Rebind<float, PieceTag>;
constexpr int64_t kPieceBytes = hn::MaxLanes(ByteTag());
constexpr int64_t kPieces = kBlockValues / kPieceBytes;

template <bool kHasNibbles>
HWY_INLINE hn::Vec<PieceTag> load_weights(const uint8_t* block, [[maybe_unused]] int64_t piece) {
  const ByteTag tag;
  hn::Vec<ByteTag> bytes;
  if constexpr (kHasNibbles) {
    const auto both = hn::BitCast(PieceTag(), hn::LoadDup128(tag, block + kScaleBytes));
#if HWY_ARCH_X86
    const hn::Vec<PieceTag> halves{_mm256_srlv_epi32(both.raw, _mm256_setr_epi32(0, 0, 0, 0, 4, 4, 4, 4))};
#else
    const auto halves = piece == 0 ? both : hn::ShiftRight<4>(both);
#endif
    bytes = hn::And(hn::BitCast(tag, halves), hn::Set(tag, 15));
  } else {
    bytes = hn::LoadU(tag, block + kScaleBytes + piece * kPieceBytes);
  }
  constexpr auto kChange = static_cast<uint8_t>(weight_offset(kHasNibbles) - (kHasNibbles ? 8 : 0));
  return hn::BitCast(PieceTag(), kChange == 0 ? bytes : hn::Add(bytes, hn::Set(tag, kChange)));
}

HWY_INLINE hn::Vec<RealTag> load_scale(const uint8_t* block) {
  uint16_t bits = 0;
  std::memcpy(&bits, block, sizeof bits);
  const hn::Rebind<uint16_t, RealTag> tag;
  return hn::PromoteTo(RealTag(), hn::BitCast(hn::Rebind<hwy::float16_t, RealTag>(), hn::Set(tag, bits)));
}

void round_source(const float* values, int64_t blocks, bool for_nibbles, SourceBlock* result) {
  using V = Pack<float>;
  constexpr int64_t kPacks = kBlockValues / V::kLanes;
  for (; blocks > 0; --blocks, values += kBlockValues, ++result) {
    // As integers, so that a NaN is the largest.
    Pack<int32_t> sizes(0);
    for (int64_t i = 0; i < kPacks; ++i)
      sizes = hn::Max(sizes.raw, hn::BitCast(Pack<int32_t>::Tag(), hn::Abs(V::load(values + i * V::kLanes).raw)));
    const V largest = hn::BitCast(V::Tag(), hn::MaxOfLanes(Pack<int32_t>::Tag(), sizes.raw));
    const V scale = largest * V(1.F / 127);
    const V inverse = V(1) / V(hn::Max(scale.raw, V(std::numeric_limits<float>::min()).raw));
    Pack<int32_t> sums(0);
    for (int64_t i = 0; i < kPacks; ++i) {
      const auto steps = hn::NearestInt((V::load(values + i * V::kLanes) * inverse).raw);
      store_narrow(hn::DemoteTo(NarrowTag<int8_t>(), steps), result->values.data() + i * V::kLanes);
      sums = sums + steps;
    }
    const float own = hn::GetLane(scale.raw);
    result->scale = std::isfinite(own) ? own : std::numeric_limits<float>::quiet_NaN();
    result->start = -weight_offset(for_nibbles) * sum_of_lanes(sums);
  }
}

template <int kRows, bool kHasNibbles>
HWY_INLINE void dot_some_rows(const uint8_t* block, int64_t stride, int64_t blocks, const SourceBlock* source,
                              float* results, int64_t result_stride) {
  const PieceTag tag;
  hn::Vec<RealTag> sums[kRows];  // NOLINT(modernize-avoid-c-arrays): std::array's constructor lacks NEON's attributes
  EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) sums[r] = hn::Zero(RealTag());
  for (; blocks > 0; --blocks, ++source, block += block_bytes(kHasNibbles ? 4 : 8)) {
    const auto start = hn::IfThenElseZero(hn::FirstN(tag, 1), hn::Set(tag, source->start));
    const auto scale = hn::Set(RealTag(), source->scale);
    EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
      auto dots = begin_dots(start);
      EBB_UNROLLED_FOR (int64_t piece = 0; piece < kPieces; ++piece) {
        const auto values = hn::LoadU(hn::RebindToSigned<ByteTag>(), source->values.data() + piece * kPieceBytes);
        dots =
            add_dots<kHasNibbles>(dots, load_weights<kHasNibbles>(block + r * stride, piece), hn::BitCast(tag, values));
      }
      sums[r] = hn::MulAdd(hn::ConvertTo(RealTag(), end_dots<kHasNibbles>(dots, start)),
                           hn::Mul(scale, load_scale(block + r * stride)), sums[r]);
    }
  }
  EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r)
    results[r * result_stride] = hn::GetLane(hn::SumOfLanes(RealTag(), sums[r]));
}

#if HWY_TARGET == HWY_AVX2
/// Without VNNI, nibbles arrive faster than the loop above multiplies them. This one gives each row a lane in both
/// halves of one vector, and so scales the four rows together.
template <>
HWY_INLINE void dot_some_rows<4, true>(const uint8_t* block, int64_t stride, int64_t blocks, const SourceBlock* source,
                                       float* results, int64_t result_stride) {
  const auto add_pairs = [](__m256i halves) { return _mm256_madd_epi16(halves, _mm256_set1_epi16(1)); };
  const auto join = [&](__m256i a, __m256i b) { return add_pairs(_mm256_packs_epi32(a, b)); };
  __m256 sums = _mm256_setzero_ps();
  for (; blocks > 0; --blocks, ++source, block += block_bytes(4)) {
    const __m256i values = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(source->values.data()));
    const auto row = [&](int r) {
      return add_pairs(_mm256_maddubs_epi16(load_weights<true>(block + r * stride, 0).raw, values));
    };
    uint64_t scales = 0;
    EBB_UNROLLED_FOR (unsigned r = 0; r < 4; ++r) {
      uint16_t bits = 0;
      std::memcpy(&bits, block + r * stride, sizeof bits);
      scales |= uint64_t{bits} << (16 * r);
    }
    const __m256i dots = _mm256_add_epi32(join(join(row(0), row(1)), join(row(2), row(3))),
                                          _mm256_zextsi128_si256(_mm_set1_epi32(source->start)));
    const __m256 scale =
        _mm256_mul_ps(_mm256_cvtph_ps(_mm_set1_epi64x(static_cast<int64_t>(scales))), _mm256_set1_ps(source->scale));
    sums = _mm256_fmadd_ps(_mm256_cvtepi32_ps(dots), scale, sums);
  }
  for (int r = 0; r < 4; ++r) results[r * result_stride] = sums[r] + sums[r + 4];
}
#endif

/// One row from each quarter: four long streams suit the prefetcher better than many that end with their row.
template <bool kHasNibbles>
void dot_rows_of(const WeightRows& w, const SourceBlock* source, float* results) {
  const int64_t quarter = w.rows / 4;
  int64_t row = 0;
  for (; row < quarter; ++row)
    dot_some_rows<4, kHasNibbles>(w.first + row * w.row_stride, quarter * w.row_stride, w.blocks, source, results + row,
                                  quarter);
  for (row *= 4; row < w.rows; ++row)
    dot_some_rows<1, kHasNibbles>(w.first + row * w.row_stride, 0, w.blocks, source, results + row, 0);
}

void dot_rows(const WeightRows& weight, const SourceBlock* source, float* results) {
  (weight.has_nibbles ? dot_rows_of<true> : dot_rows_of<false>)(weight, source, results);
}

template <bool kHasNibbles>
void unpack_rows(const WeightRows w, uint8_t* bytes, int64_t stride) {
  for (int64_t row = 0; row < w.rows; ++row) {
    const uint8_t* block = w.first + row * w.row_stride;
    uint8_t* to = bytes + row * stride;
    for (int64_t i = 0; i < w.blocks; ++i, block += block_bytes(kHasNibbles ? 4 : 8)) {
      for (int64_t piece = 0; piece < kPieces; ++piece, to += kPieceBytes)
        hn::StoreU(hn::BitCast(ByteTag(), load_weights<kHasNibbles>(block, piece)), ByteTag(), to);
    }
  }
}

void unpack(const WeightRows& weight, uint8_t* bytes, int64_t stride) {
  (weight.has_nibbles ? unpack_rows<true> : unpack_rows<false>)(weight, bytes, stride);
}

constexpr int kTileVectors = HWY_TARGET == HWY_AVX2 ? 2 : 3;
constexpr int64_t kPanelWidth = kTileVectors * Pack<float>::kLanes;

template <int kRows, bool kHasNibbles>
HWY_NOINLINE void add_tile(const SourceBlock* source, int64_t source_stride, const int32_t* words, const float* scales,
                           int64_t blocks, float* results) {
  using V = Pack<float>;
  using Words = Pack<int32_t>;
  constexpr int kCount = kRows * kTileVectors;
  std::array<V, kCount> sums;
  EBB_UNROLLED_FOR (int i = 0; i < kCount; ++i) sums[i] = V::load(results + i * V::kLanes);
  for (; blocks > 0; --blocks, ++source, scales += kPanelWidth) {
    std::array<Words, kCount> dots;
    EBB_UNROLLED_FOR (int i = 0; i < kCount; ++i)
      dots[i] = begin_dots(Words(source[i / kTileVectors * source_stride].start).raw);
    EBB_UNROLLED_FOR (int64_t k = 0; k < kBlockValues; k += 4, words += kPanelWidth) {
      std::array<Words, kTileVectors> weights;
      EBB_UNROLLED_FOR (int v = 0; v < kTileVectors; ++v) weights[v] = Words::load(words + v * V::kLanes);
      EBB_UNROLLED_FOR (int r = 0; r < kRows; ++r) {
        int32_t four = 0;
        std::memcpy(&four, source[r * source_stride].values.data() + k, sizeof four);
        EBB_UNROLLED_FOR (int v = 0; v < kTileVectors; ++v) {
          Words& own = dots[r * kTileVectors + v];
          own = add_dots<kHasNibbles>(own.raw, weights[v].raw, Words(four).raw);
          asm volatile("" : EBB_IN_VECTOR(own.raw.raw));  // in this order, or GCC spills the sums
        }
      }
    }
    EBB_UNROLLED_FOR (int i = 0; i < kCount; ++i) {
      const SourceBlock& own = source[i / kTileVectors * source_stride];
      const V scale = V(own.scale) * V::load(scales + i % kTileVectors * V::kLanes);
      sums[i] =
          mul_add(V(hn::ConvertTo(V::Tag(), end_dots<kHasNibbles>(dots[i].raw, Words(own.start).raw))), scale, sums[i]);
    }
  }
  EBB_UNROLLED_FOR (int i = 0; i < kCount; ++i) sums[i].store(results + i * V::kLanes);
}

template <bool kHasNibbles>
void add_panel(const SourceBlock* source, int64_t source_stride, int64_t rows, const int32_t* words,
               const float* scales, int64_t blocks, float* sums) {
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4)
    add_tile<4, kHasNibbles>(source + row * source_stride, source_stride, words, scales, blocks,
                             sums + row * kPanelWidth);
  for (; row < rows; ++row)
    add_tile<1, kHasNibbles>(source + row * source_stride, 0, words, scales, blocks, sums + row * kPanelWidth);
}

constexpr ByteDotKernels kByteDots{kPanelWidth, round_source,     dot_rows,
                                   unpack,      add_panel<false>, add_panel<HWY_TARGET == HWY_AVX2>};
#else
constexpr ByteDotKernels kByteDots{};
#endif

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

const ByteDotKernels* byte_dot_kernels() {
  const ByteDotKernels* own = &EBB_FOR_CURRENT_TARGET(kByteDots);
  // Those of AVX-512 need VNNI, and those of NEON its dot products.
  const ByteDotKernels* avx2 = HWY_CHOOSE_AVX2(kByteDots);
  if (own->panel_width == 0) return nullptr;
  return current_extensions().int8_dots ? own : avx2;
}

}  // namespace ebb::detail::cpu
#endif
