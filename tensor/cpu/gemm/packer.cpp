#include <ebb/tensor/cpu/gemm/packer.hpp>
#include <ebb/tensor/cpu/simd/halves.hpp>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kPartSide = 64;

/// False unless the block is bf16 whose rows or whose pairs are contiguous.
bool try_pairing(const Block& b, Elements words, int64_t stride) {
  if (!b.are<BFloat16>()) return false;
  if (b.column_stride == 1 || b.columns == 1) {
    std::array<int64_t, kPartSide> offsets;
    for (int64_t first = 0; first < b.rows; first += kPartSide) {
      const int64_t rows = std::min(kPartSide, b.rows - first);
      for (int64_t row = 0; row < rows; ++row) offsets[row] = (first + row) * b.row_stride;
      interleave_rows(b.as<BFloat16>(), offsets.data(), rows, b.columns, (words + first / 2 * stride).data, stride);
    }
    return true;
  }
  if (b.row_stride != 1 || b.rows % 2 != 0 || b.column_stride % 2 != 0) return false;
  read_rows({{b.data, words.dtype}, b.rows / 2, b.columns, 1, b.column_stride / 2}, words, stride);
  return true;
}

/// Writes ceil(rows / 2) rows of words.
void pair_rows(const Block& b, Elements words, int64_t stride) {
  if (try_pairing(b, words, stride)) return;
  for_each_part(b, kPartSide, kPartSide, [&](Range rows, Range columns) {
    alignas(64) std::array<uint16_t, kPartSide * kPartSide> buffer;
    const Elements halves(reinterpret_cast<std::byte*>(buffer.data()), DType::bf16);
    const Block part = b.part(rows, columns);
    const bool stays_transposed = b.row_stride == 1 && rows.size() % 2 == 0;
    read_rows(stays_transposed ? part.transposed() : part, halves, kPartSide);
    try_pairing({halves, part.rows, part.columns, stays_transposed ? 1 : kPartSide, stays_transposed ? kPartSide : 1},
                words + (rows.begin / 2 * stride + columns.begin), stride);
  });
}

}  // namespace

template <class T>
void Packer<T>::read(const Block& block, Elements rows, int64_t stride) const {
  read_rows(block, rows, stride);
  if (!in_bf16_ || in_pairs() || !block.are<float>()) return;
  const auto round = half_kernels(DType::bf16).round;
  for (float* row = rows.as<float>(); row < rows.as<float>() + block.rows * stride; row += stride)
    round(row, row, block.columns);
}

template <class T>
void Packer<T>::finish_left(int64_t rows, int64_t depth, T* words, int64_t stride) const {
  const int64_t rest = in_pairs() ? 2 * words_for(depth) - depth : 0;
  for (int64_t row = 0; row < rows && rest > 0; ++row)
    clear_run(Elements(Elements(words + row * stride).data, DType::bf16) + depth, rest);
}

template <class T>
void Packer<T>::pack_left(const Block& a, T* words, int64_t stride) const {
  read(a, {Elements(words).data, dtype()}, in_pairs() ? 2 * stride : stride);
  finish_left(a.rows, a.columns, words, stride);
}

template <class T>
void Packer<T>::pack_right(const Block& b, T* words, int64_t stride) const {
  if (!in_pairs()) return read(b, words, stride);
  pair_rows(b, words, stride);
  for (int64_t word = ceil_div(b.rows, 2); word < words_for(b.rows); ++word)
    std::fill_n(words + word * stride, b.columns, T{0});
}

template <class T>
Packer<T>::Left Packer<T>::left(const Block& a, T* room) const {
  if (takes(a) && !in_pairs()) return {a.as<T>(), a.row_stride, a.column_stride};
  const bool is_paired = takes(a) && a.column_stride == 1 && a.columns % 2 == 0 && a.row_stride % 2 == 0;
  if (is_paired && !needs_packed_left()) return {a.as<T>(), a.row_stride / 2, 1};
  if (a.row_stride == 1 && !needs_packed_left()) {
    pack_right(a.transposed(), room, round_up(a.rows, 16));
    return {room, 1, round_up(a.rows, 16)};
  }
  pack_left(a, room, round_up(words_for(a.columns), 16));
  return {room, round_up(words_for(a.columns), 16), 1};
}

template class Packer<float>;
template class Packer<double>;
template class Packer<int32_t>;
template class Packer<int64_t>;

}  // namespace ebb::detail::cpu
