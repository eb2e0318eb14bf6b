#include <algorithm>
#include <bit>
#include <cstring>
#include <ebb/tensor/cpu/simd/blocks.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>

#include <hwy/cache_control.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/blocks.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

/// The elements in 128 bits, the width within which every instruction set shuffles cheaply.
template <class T>
constexpr int64_t kSide = 16 / sizeof(T);

constexpr int64_t kRowsAhead = 16;

/// The processor does not foresee short lines that lie far apart. The place may be past the end of the block.
template <class T>
HWY_INLINE void prefetch(const T* base, int64_t offset, int64_t length) {
  constexpr int64_t kShort = 512;
  const uintptr_t first = reinterpret_cast<uintptr_t>(base) + offset * sizeof(T);
  for (int64_t at = 0; at < std::min<int64_t>(length * sizeof(T), kShort); at += 64)
    hwy::Prefetch(reinterpret_cast<const char*>(first + at));
}

#if HWY_TARGET != HWY_SCALAR
/// A vector of 128-bit pieces that lie `stride` apart.
template <class Tag, class T>
HWY_INLINE auto load_pieces(Tag tag, const T* from, int64_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == kSide<T>) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, hn::LoadU(half, from + stride), hn::LoadU(half, from));
  }
}

/// Turns a piece from each of a vector's worth of columns into kSide rows.
template <class Tag, class T>
HWY_INLINE void transpose_pieces(Tag tag, const T* from, int64_t from_stride, T* to, int64_t to_stride) {
  constexpr int64_t kCount = kSide<T>;
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): std::array's constructor lacks NEON's attributes
  hn::Vec<Tag> lines[kCount], before[kCount];
#pragma GCC unroll 8
  for (int64_t i = 0; i < kCount; ++i) lines[i] = load_pieces(tag, from + i * from_stride, kCount * from_stride);
#pragma GCC unroll 3
  for (int64_t done = 1; done < kCount; done *= 2) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kCount; ++i) before[i] = lines[i];
#pragma GCC unroll 4
    for (int64_t i = 0; i < kCount / 2; ++i) {
      lines[2 * i] = hn::InterleaveLower(tag, before[i], before[i + kCount / 2]);
      lines[2 * i + 1] = hn::InterleaveUpper(tag, before[i], before[i + kCount / 2]);
    }
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < kCount; ++i) hn::StoreU(lines[i], tag, to + i * to_stride);
}
#endif

/// From contiguous columns, kPieces * kSide of them at a time. False if the block is too small for that.
template <int64_t kPieces, class T>
HWY_INLINE bool transpose([[maybe_unused]] const T* from, [[maybe_unused]] int64_t from_stride,
                          [[maybe_unused]] int64_t rows, [[maybe_unused]] int64_t columns, [[maybe_unused]] T* to,
                          [[maybe_unused]] int64_t to_stride) {
#if HWY_TARGET == HWY_SCALAR
  return false;
#else
  using Tag = hn::CappedTag<T, kPieces * kSide<T> >;
  constexpr int64_t kWidth = hn::MaxLanes(Tag());
  if (rows < kSide<T> || columns < kWidth) return false;
  const int64_t last_row = rows - kSide<T>;
  for (int64_t next = 0; next < columns; next += kWidth) {
    const int64_t column = std::min(next, columns - kWidth);
    const T* source = from + column * from_stride;
    if (column + 3 * kWidth <= columns) {
      for (int64_t ahead = 2 * kWidth; ahead < 3 * kWidth; ++ahead) prefetch(source, ahead * from_stride, rows);
    }
    for (int64_t row = 0; row < last_row; row += kSide<T>) {
      transpose_pieces(Tag(), source + row, from_stride, to + row * to_stride + column, to_stride);
    }
    transpose_pieces(Tag(), source + last_row, from_stride, to + last_row * to_stride + column, to_stride);
  }
  return true;
#endif
}

/// Rows whose source has a stride that is known here, so that the compiler can vectorize them.
template <int64_t kStride, class T>
HWY_INLINE void copy_spaced(const T* from, int64_t row_stride, int64_t rows, int64_t columns, T* to,
                            int64_t to_stride) {
  for (int64_t row = 0; row < rows; ++row, from += row_stride, to += to_stride) {
#pragma omp simd
    for (int64_t column = 0; column < columns; ++column) to[column] = from[column * kStride];
  }
}

/// Rows that are contiguous in the source, or repeat one element. False if they are too short for that.
template <bool kRepeats, class T>
HWY_INLINE bool copy_rows(const T* from, int64_t row_stride, int64_t rows, int64_t columns, T* to, int64_t to_stride) {
  using V = Pack<T>;
  if (columns < V::kLanes) {
    if (!kHasMaskedMoves || (sizeof(T) < 4 && HWY_TARGET != HWY_AVX3)) return false;
    for (int64_t row = 0; row < rows; ++row, from += row_stride, to += to_stride)
      (kRepeats ? V(*from) : V::load(from, columns)).store(to, columns);
    return true;
  }
  const int64_t last = columns - V::kLanes;
  for (int64_t row = 0; row < rows; ++row, from += row_stride, to += to_stride) {
    if (!kRepeats) prefetch(from, kRowsAhead * row_stride, columns);
    const V first(*from);
    for (int64_t column = 0; column < last; column += V::kLanes)
      (kRepeats ? first : V::load(from + column)).store(to + column);
    (kRepeats ? first : V::load(from + last)).store(to + last);
  }
  return true;
}

/// T is the unsigned integer of the elements' size. At the edges, packs and squares overlap their neighbours.
template <class T>
void copy_block(const StridedBlock& source, int64_t rows, int64_t columns, void* destination,
                int64_t destination_stride) {
  constexpr int64_t kLongRow = 16;
  const auto* from = static_cast<const T*>(source.data);
  auto* to = static_cast<T*>(destination);
  const int64_t row_stride = source.row_stride;
  const int64_t column_stride = source.column_stride;

  if (column_stride == 1 && copy_rows<false>(from, row_stride, rows, columns, to, destination_stride)) return;
  if (column_stride == 0 && copy_rows<true>(from, row_stride, rows, columns, to, destination_stride)) return;
  if constexpr (sizeof(T) >= 2) {
    if (row_stride == 1 && (transpose<2>(from, column_stride, rows, columns, to, destination_stride) ||
                            transpose<1>(from, column_stride, rows, columns, to, destination_stride))) {
      return;
    }
  }
  if (column_stride == -1 && columns >= kLongRow)
    return copy_spaced<-1>(from, row_stride, rows, columns, to, destination_stride);
  if (column_stride == 2 && columns >= kLongRow)
    return copy_spaced<2>(from, row_stride, rows, columns, to, destination_stride);
  for (int64_t row = 0; row < rows; ++row, from += row_stride, to += destination_stride) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(to + column, from + column * column_stride, sizeof(T));
    }
  }
}

template <class T>
int64_t spread_packs([[maybe_unused]] const void* source, [[maybe_unused]] void* destination,
                     [[maybe_unused]] int64_t count) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  int64_t i = 0;
  using V = Pack<T>;
  const typename V::Tag tag;
  const auto lanes = hn::Iota(tag, 0);
  const auto twice = hn::IndicesFromVec(tag, hn::ShiftRight<1>(lanes));
  const auto is_even = hn::Eq(hn::And(lanes, V(1).raw), V(0).raw);
  for (; i + V::kLanes <= count; i += V::kLanes / 2) {
    const V values = V::load(static_cast<const T*>(source) + i);
    hn::BlendedStore(hn::TableLookupLanes(values.raw, twice), is_even, tag, static_cast<T*>(destination) + 2 * i);
  }
  return i;
#else
  return 0;
#endif
}

constexpr std::array<int64_t (*)(const void*, void*, int64_t), 2> kSpreaders{spread_packs<uint32_t>,
                                                                             spread_packs<uint64_t>};

constexpr std::array<CopyBlock, 4> kBlockCopiers{copy_block<uint8_t>, copy_block<uint16_t>, copy_block<uint32_t>,
                                                 copy_block<uint64_t>};

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {

int64_t spread_to_even_places(const void* source, void* destination, int64_t count, int64_t element_bytes) {
  return element_bytes < 4 ? 0 : EBB_FOR_CURRENT_TARGET(kSpreaders)[element_bytes / 8](source, destination, count);
}

CopyBlock block_copier(int64_t element_bytes) {
  return EBB_FOR_CURRENT_TARGET(kBlockCopiers)[std::countr_zero(static_cast<uint64_t>(element_bytes))];
}

}  // namespace ebb::detail::cpu
#endif
