#include <ebb/tensor/cpu/simd/blocks.hpp>
#include <ebb/tensor/cpu/simd/targets.hpp>
#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ebb/tensor/cpu/simd/blocks.cpp"
#include <hwy/foreach_target.h>

#include <ebb/tensor/cpu/simd/pack.inl>

HWY_BEFORE_NAMESPACE();
namespace ebb::detail::cpu::HWY_NAMESPACE {
namespace {

/// Transposes a square of 128-bit rows, a width that every SIMD instruction set shuffles cheaply.
template <class T>
HWY_INLINE void transpose_square(const T* from, int64_t from_stride, T* to, int64_t to_stride) {
#if HWY_TARGET == HWY_SCALAR
  constexpr int64_t kSide = 16 / sizeof(T);
  for (int64_t i = 0; i < kSide * kSide; ++i) {
    std::memcpy(to + i / kSide * to_stride + i % kSide, from + i % kSide * from_stride + i / kSide, sizeof(T));
  }
#else
  const hn::Full128<T> tag;
  const auto row0 = hn::LoadU(tag, from);
  const auto row1 = hn::LoadU(tag, from + from_stride);
  if constexpr (sizeof(T) == 8) {
    hn::StoreU(hn::InterleaveLower(tag, row0, row1), tag, to);
    hn::StoreU(hn::InterleaveUpper(tag, row0, row1), tag, to + to_stride);
  } else {
    const auto row2 = hn::LoadU(tag, from + 2 * from_stride);
    const auto row3 = hn::LoadU(tag, from + 3 * from_stride);
    const auto even_left = hn::InterleaveLower(tag, row0, row2);
    const auto even_right = hn::InterleaveUpper(tag, row0, row2);
    const auto odd_left = hn::InterleaveLower(tag, row1, row3);
    const auto odd_right = hn::InterleaveUpper(tag, row1, row3);
    hn::StoreU(hn::InterleaveLower(tag, even_left, odd_left), tag, to);
    hn::StoreU(hn::InterleaveUpper(tag, even_left, odd_left), tag, to + to_stride);
    hn::StoreU(hn::InterleaveLower(tag, even_right, odd_right), tag, to + 2 * to_stride);
    hn::StoreU(hn::InterleaveUpper(tag, even_right, odd_right), tag, to + 3 * to_stride);
  }
#endif
}

/// T is the unsigned integer of the elements' size. At the edges, packs and squares overlap their neighbours.
template <class T>
void copy_block(const StridedBlock& source, int64_t rows, int64_t columns, void* destination, int64_t destination_stride) {
  using V = Pack<T>;
  constexpr int64_t kSide = 16 / sizeof(T);
  const auto* from = static_cast<const T*>(source.data);
  auto* to = static_cast<T*>(destination);
  const int64_t row_stride = source.row_stride;
  const int64_t column_stride = source.column_stride;

  if (column_stride == 1 && columns >= V::kLanes) {
    const int64_t last = columns - V::kLanes;
    for (int64_t row = 0; row < rows; ++row, from += row_stride, to += destination_stride) {
      for (int64_t column = 0; column < last; column += V::kLanes) V::load(from + column).store(to + column);
      V::load(from + last).store(to + last);
    }
  } else if (row_stride == 1 && rows >= kSide && columns >= kSide) {
    for (int64_t next_column = 0; next_column < columns; next_column += kSide) {
      const int64_t column = std::min(next_column, columns - kSide);
      for (int64_t next_row = 0; next_row < rows; next_row += kSide) {
        const int64_t row = std::min(next_row, rows - kSide);
        transpose_square(from + column * column_stride + row, column_stride, to + row * destination_stride + column,
                         destination_stride);
      }
    }
  } else {
    for (int64_t row = 0; row < rows; ++row, from += row_stride, to += destination_stride) {
      for (int64_t column = 0; column < columns; ++column) std::memcpy(to + column, from + column * column_stride, sizeof(T));
    }
  }
}

constexpr std::array<CopyBlock, 2> kBlockCopiers{copy_block<uint32_t>, copy_block<uint64_t>};

}  // namespace
}  // namespace ebb::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ebb::detail::cpu {


CopyBlock block_copier(int64_t element_bytes) { return EBB_FOR_CURRENT_TARGET(kBlockCopiers)[element_bytes == 4 ? 0 : 1]; }

}  // namespace ebb::detail::cpu
#endif
