#include <ebb/tensor/cpu/gemm/narrow_multiplier.hpp>
#include <ebb/tensor/cpu/simd/halves.hpp>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kMostWords = 512;                // of depth in a block
constexpr int64_t kBlockWords = int64_t{1} << 17;  // of B
constexpr int64_t kSumsStride = 64;                // the width of any panel
constexpr int64_t kColumnStride = kBandRows + 16;  // an odd number of cache lines

bool has_even_offsets(const Loop& loop, size_t first_level) {
  for (size_t level = first_level; level < loop.depth(); ++level) {
    if (loop.strides(level)[0] % 2 != 0 && loop.size(level) > 1) return false;
  }
  return true;
}

/// Calls `visit(offset, the first position, count)` for each stretch of the innermost loop, counting from the range.
template <class Visit>
void for_each_stretch(const Loop& loop, Range range, const Visit& visit) {
  int64_t done = 0;
  loop.for_each_run(range, [&](const Offsets& at, int64_t count) {
    visit(at[0], done, count);
    done += count;
  });
}

}  // namespace

/// Some rows of a piece over one block of its depth.
template <class T>
struct NarrowMultiplier<T>::Band {
  explicit Band(const Piece& whole) : piece(whole) {}

  const Piece& piece;
  Range rows{}, depth{};
  Strip<T> strip{};
  std::array<int64_t, kBandRows> a_rows, c_rows;
  std::array<int64_t, 2 * kMostWords> a_depth;
};

template <class T>
NarrowMultiplier<T>::NarrowMultiplier(const Product<T>& product)
    : product_(product),
      packer_(product.in_bf16),
      panels_(product.columns),
      lanes_(tile_kernels<T>().lanes),
      panel_width_(lanes_ * tile_kernels<T>().max_vectors) {
  constexpr int64_t kBlockRows = 4 * kBandRows;
  const int64_t most_depth = (packer_.in_pairs() ? 2 : 1) * kMostWords;
  block_depth_ = round_up(ceil_div(product.depth(), ceil_div(product.depth(), most_depth)), Piece::kDepthStep);
  block_words_ = packer_.words_for(block_depth_);
  left_ = choose_left();
  stores_directly_ =
      product.c.template are<T>() && product.columns >= lanes_ && product.c_column_stride == 1 &&
      (!product.addend || (product.addend.template are<T>() && product.finish.addend_column_stride == 1));
  block_panels_ = std::min(kBlockWords / (std::max<int64_t>(block_words_, 128) * panel_width_), panels());
  block_rows_ = product.depth() > block_depth_ && !stores_directly_ ? kBlockRows : 0;
}

template <class T>
NarrowMultiplier<T>::Left NarrowMultiplier<T>::choose_left() const {
  const Loop& rows = product_.a_rows;
  const Loop& depth = product_.a_depth;
  const bool has_runs_of_depth = depth.strides(0)[0] == 1;
  if (packer_.needs_packed_left()) return Left::by_rows;
  const bool has_words =
      !packer_.in_pairs() || (depth.size(0) % 2 == 0 && has_even_offsets(depth, 1) && has_even_offsets(rows, 0));
  if (packer_.takes(product_.a) && has_runs_of_depth && has_words) return Left::in_place;
  const bool has_runs_of_rows = rows.strides(0)[0] == 1 && (!has_runs_of_depth || rows.size(0) > depth.size(0));
  const bool can_pair = !packer_.in_pairs() || packer_.takes(product_.a) || depth.depth() == 1;
  return has_runs_of_rows && can_pair ? Left::by_columns : Left::by_rows;
}

template <class T>
int64_t NarrowMultiplier<T>::cycles() const {
  return product_.rows() * (panels_.width() / lanes_) * (packer_.words_for(product_.depth()) + 12) / 2;
}

template <class T>
int64_t NarrowMultiplier<T>::packed_a_size() const {
  return left_ == Left::in_place ? 0 : kColumnStride * spread_stride<T>(block_words_);
}

template <class T>
int64_t NarrowMultiplier<T>::packed_b_size() const {
  return product_.packed_b != nullptr ? 0 : round_up(block_panels_ * panel_width_ * block_words_, 16);
}

/// With one block of depth, each strip's sums are done with at once.
template <class T>
int64_t NarrowMultiplier<T>::sums_size() const {
  const int64_t rows = std::min(block_rows_, round_up(product_.rows(), kBandRows));
  return std::max(rows * block_panels_, kBandRows) * kSumsStride;
}

template <class T>
int64_t NarrowMultiplier<T>::scratch_size() const {
  return (packed_a_size() + packed_b_size() + sums_size()) * int64_t{sizeof(T)};
}

template <class T>
void NarrowMultiplier<T>::pack_by_columns(const Band& band, T* packed) const {
  const Product<T>& p = product_;
  const int64_t step = p.a_depth.strides(0)[0];
  for_each_stretch(p.a_rows, band.rows, [&](int64_t offset, int64_t row, int64_t rows) {
    const Elements a = p.a + (band.piece.offsets[kA] + offset);
    if (packer_.in_pairs() && packer_.takes(a))
      return interleave_rows(a.as<BFloat16>(), band.a_depth.data(), band.depth.size(), rows, packed + row,
                             kColumnStride);
    for_each_stretch(p.a_depth, band.depth, [&](int64_t start, int64_t k, int64_t depth) {
      packer_.pack_right({a + start, depth, rows, step}, packed + k * kColumnStride + row, kColumnStride);
    });
  });
}

template <class T>
void NarrowMultiplier<T>::arrange_left(Band& band, T* packed) const {
  const Product<T>& p = product_;
  Strip<T>& strip = band.strip;
  const int64_t per_word = packer_.in_pairs() ? 2 : 1;
  strip.a = packed;
  strip.a_rows = band.a_rows.data();
  if (left_ == Left::in_place) {
    strip.a = (p.a + band.piece.offsets[kA]).template as<T>();
    p.a_rows.list(band.rows, band.a_rows.data());
    for (int64_t row = 0; row < strip.rows && per_word == 2; ++row) band.a_rows[row] >>= 1;
    strip.a_depth = band.a_depth.data();
    strip.steps_are_adjacent = p.a_depth.depth() == 1 || p.a_depth.size(0) % (4 * per_word) == 0;
  } else if (left_ == Left::by_columns) {
    pack_by_columns(band, packed);
    strip.a_rows = kRowsOf<1, kMostWords>.data();
    strip.a_depth = kRowsOf<kColumnStride, kMostWords>.data();
    strip.steps_are_adjacent = false;
  } else {
    const int64_t stride = spread_stride<T>(block_words_);
    const Elements values(Elements(packed).data, packer_.dtype());
    for_each_stretch(p.a_rows, band.rows, [&](int64_t offset, int64_t row, int64_t rows) {
      for_each_stretch(p.a_depth, band.depth, [&](int64_t start, int64_t k, int64_t depth) {
        packer_.read({p.a + (band.piece.offsets[kA] + offset + start), rows, depth, p.a_rows.strides(0)[0],
                      p.a_depth.strides(0)[0]},
                     values + (row * stride * per_word + k), stride * per_word);
      });
    });
    packer_.finish_left(strip.rows, band.depth.size(), packed, stride);
    for (int64_t row = 0; row < strip.rows; ++row) band.a_rows[row] = row * stride;
    strip.a_depth = kRowsOf<1, kMostWords>.data();
    strip.steps_are_adjacent = true;
  }
}

template <class T>
void NarrowMultiplier<T>::multiply_panel(Band& band, Range columns, T* sums) const {
  const Product<T>& p = product_;
  const Offsets& item = band.piece.offsets;
  const Elements c = p.c + (item[kC] + columns.begin * p.c_column_stride);
  Strip<T>& strip = band.strip;
  strip.columns = std::max(columns.size(), lanes_);
  strip.c = stores_directly_ ? c.as<T>() : sums;
  strip.c_rows = stores_directly_ ? band.c_rows.data() : kRowsOf<kSumsStride>.data();
  if (stores_directly_) {
    strip.finish = finish_at(p, band.piece, band.depth, band.rows.begin, columns.begin);
    return packer_.strip_kernel()(strip);
  }

  const Block block{sums, strip.rows, columns.size(), kSumsStride};
  alignas(64) std::array<T, kSumsStride> bias{};
  Finish<T>& finish = strip.finish = {.alpha = p.finish.alpha, .beta = p.finish.beta};
  finish.accumulate = band.depth.begin != band.piece.depth.begin;
  if (p.addend && !finish.accumulate) {
    const bool is_one_row = p.finish.addend_row_stride == 0;
    T* addend = is_one_row ? bias.data() : sums;
    if (!is_one_row && columns.size() < lanes_) std::fill_n(sums, strip.rows * kSumsStride, T{0});
    read_rows({addend_at(p, item, band.rows.begin, columns.begin), is_one_row ? 1 : strip.rows, columns.size(),
               p.finish.addend_row_stride, p.finish.addend_column_stride},
              addend, kSumsStride);
    finish.addend = addend;
    finish.addend_row_stride = is_one_row ? 0 : kSumsStride;
  }
  const bool is_last = band.depth.end == band.piece.depth.end;
  const bool tile_rounds =
      is_last && packer_.stores_bf16() && c.are<BFloat16>() && p.c_column_stride == 1 && columns.size() >= lanes_;
  const int64_t row_stride = strip.halves_stride = p.c_rows.strides(0)[0];
  strip.halves = tile_rounds ? c.as<uint16_t>() + band.c_rows[0] : nullptr;
  packer_.strip_kernel()(strip);
  if (!is_last || tile_rounds) return;

  if (p.finish.accumulate) {
    for (int64_t row = 0; row < strip.rows; ++row) {
      finish_line<T>({.accumulate = true}, sums + row * kSumsStride, columns.size(), c.as<T>() + band.c_rows[row],
                     p.c_column_stride, 0);
    }
  } else if (p.c_column_stride == 1) {
    read_rows(block, c + band.c_rows[0], row_stride);
  } else {
    read_rows(block.transposed(), c + band.c_rows[0], p.c_column_stride);
  }
}

template <class T>
void NarrowMultiplier<T>::run_block(const Piece& piece, T* scratch) const {
  const Product<T>& p = product_;
  T* packed_b = scratch + packed_a_size();
  T* sums = packed_b + packed_b_size();
  const int64_t all_words = packer_.words_for(p.depth());
  Band band(piece);
  for (int64_t k = piece.depth.begin; k < piece.depth.end; k += block_depth_) {
    band.depth = {k, std::min(k + block_depth_, piece.depth.end)};
    const int64_t words = band.strip.depth = packer_.words_for(band.depth.size());
    if (left_ != Left::by_rows) p.a_depth.list(band.depth, band.a_depth.data());
    for (int64_t i = 0; i < words && left_ == Left::in_place && packer_.in_pairs(); ++i)
      band.a_depth[i] = band.a_depth[2 * i] >> 1;
    if (p.packed_b == nullptr)
      panels_.pack(p.b_block(piece.offsets[kB]).part(band.depth, {0, p.columns}), piece.panels, packed_b, packer_);

    for (int64_t row = piece.rows.begin; row < piece.rows.end; row += kBandRows) {
      band.rows = {row, std::min(row + kBandRows, piece.rows.end)};
      band.strip.rows = band.rows.size();
      p.c_rows.list(band.rows, band.c_rows.data());
      arrange_left(band, scratch);
      for (int64_t panel = piece.panels.begin; panel < piece.panels.end; ++panel) {
        const Range columns = panels_.columns_of(panel);
        band.strip.b_stride = panels_.width_of(panel);
        band.strip.b = p.packed_b != nullptr
                           ? p.packed_b + columns.begin * all_words + packer_.words_for(k) * band.strip.b_stride
                           : packed_b + panels_.width_of({piece.panels.begin, panel}) * words;
        const int64_t place = (row - piece.rows.begin) * piece.panels.size() + (panel - piece.panels.begin) * kBandRows;
        multiply_panel(band, columns, sums + (block_rows_ > 0 ? place * kSumsStride : 0));
      }
      if (p.epilogue != nullptr && band.depth.end == p.depth())
        run_epilogue(p, piece.offsets, band.rows, panels_.columns_of(piece.panels));
    }
  }
}

template <class T>
void NarrowMultiplier<T>::run(const Piece& piece, std::byte* scratch) const {
  const int64_t blocks = ceil_div(piece.panels.size(), block_panels_);
  const int64_t bands = ceil_div(piece.rows.size(), kBandRows);
  const int64_t row_blocks = block_rows_ > 0 ? ceil_div(piece.rows.size(), block_rows_) : 1;
  for (int64_t index = 0; index < blocks * row_blocks; ++index) {
    const Range panels = share_of(piece.panels.size(), blocks, index / row_blocks);
    const Range own = share_of(bands, row_blocks, index % row_blocks);
    run_block({.offsets = piece.offsets,
               .rows = {piece.rows.begin + own.begin * kBandRows,
                        std::min(piece.rows.begin + own.end * kBandRows, piece.rows.end)},
               .panels = {piece.panels.begin + panels.begin, piece.panels.begin + panels.end},
               .depth = piece.depth},
              reinterpret_cast<T*>(scratch));
  }
}

template class NarrowMultiplier<float>;
template class NarrowMultiplier<int32_t>;

}  // namespace ebb::detail::cpu
