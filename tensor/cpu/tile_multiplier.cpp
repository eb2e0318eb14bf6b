#include <ebb/tensor/cpu/tile_multiplier.hpp>
#include <ebb/tensor/detail/layout.hpp>
#include <numeric>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kLineBytes = 64;
constexpr int64_t kLevel1Bytes = int64_t{32} * 1024;
constexpr int64_t kLevel2Bytes = int64_t{256} * 1024;  // the part of it that a block can count on
constexpr int64_t kMaxBlockBytes = int64_t{1100} * 1024;
constexpr int64_t kMinBlockDepth = 256;
constexpr int64_t kMaxBlockDepth = 1024;
/// A multiple of every tile's height.
constexpr int64_t kBandRows = 96;
constexpr int64_t kMaxPanelBytes = 256;
constexpr int64_t kShortestLine = 16;

/// The offsets of a band's rows in a buffer.
template <int64_t kStride>
constexpr auto kRowsOf = [] {
  std::array<int64_t, kBandRows> offsets{};
  for (size_t row = 0; row < offsets.size(); ++row) offsets[row] = static_cast<int64_t>(row) * kStride;
  return offsets;
}();

}  // namespace

/// One stretch of a piece's depth, with its scratch memory.
template <class T>
struct TileMultiplier<T>::Block {
  const Piece& piece;
  Range depth;
  const int64_t* a_depth;
  T* packed_a;
  T* packed_b;
  T* sums;
};

template <class T>
TileMultiplier<T>::TileMultiplier(const Product<T>& product)
    : product_(product), kernels_(tile_kernels<T>()), copy_block_(block_copier(sizeof(T))) {
  constexpr int64_t kSize = sizeof(T);
  const int64_t lanes = kernels_.lanes;
  const int64_t vectors = ceil_div(product.columns, lanes);
  panels_ = ceil_div(vectors, kernels_.max_vectors);
  panel_vectors_ = vectors / panels_;
  narrow_panels_ = panels_ - vectors % panels_;

  // A narrow B can go deeper, which saves passes over C.
  const int64_t depth_limit = std::clamp(kLevel2Bytes / (vectors * lanes * kSize), kMinBlockDepth, kMaxBlockDepth);
  block_depth_ = round_up(ceil_div(product.depth(), ceil_div(product.depth(), depth_limit)), 4);
  block_panels_ = std::min(kMaxBlockBytes / (block_depth_ * kernels_.max_vectors * lanes * kSize), panels_);

  // Packing pays when the copy is read often enough, or when the original's stride crowds it into a few cache sets.
  const bool a_is_matrix = product.a_rows.depth() == 1 && product.a_depth.depth() == 1;
  const int64_t a_step_bytes = product.a_depth.strides(0)[0] * kSize;
  packs_a_ = a_is_matrix && panels_ >= 4 && a_step_bytes > kLineBytes && block_depth_ * a_step_bytes > kLevel2Bytes / 2;
  const int64_t b_step_bytes = product.b_depth_stride * kSize;
  int64_t rows_unpacked = b_step_bytes % 1024 == 0 ? 8 : kBandRows / 2;
  if (block_depth_ * b_step_bytes <= kLevel1Bytes) rows_unpacked = kBandRows;
  packs_b_ = product.b_column_stride != 1 || product.columns < lanes || product.rows() > rows_unpacked;

  const Finish<T>& finish = product.finish;
  stores_directly_ = product.columns >= lanes && product.c_column_stride == 1 &&
                     (finish.addend == nullptr || finish.addend_column_stride == 1);
}

template <class T>
int64_t TileMultiplier<T>::cycles() const {
  return product_.rows() * first_vector(panels_) * (product_.depth() + 8) / 2;
}

/// An odd number of cache lines, so that the rows fall into different sets of the cache.
template <class T>
int64_t TileMultiplier<T>::packed_a_stride() const {
  constexpr int64_t kLine = kLineBytes / sizeof(T);
  return (ceil_div(block_depth_, 2 * kLine) * 2 + 1) * kLine;
}

template <class T>
int64_t TileMultiplier<T>::packed_a_size() const {
  return packs_a_ ? kBandRows * packed_a_stride() : 0;
}

template <class T>
int64_t TileMultiplier<T>::packed_b_size() const {
  const int64_t vectors = block_panels_ * panel_vectors_ + std::min(block_panels_, panels_ - narrow_panels_);
  return packs_b_ ? round_up(vectors * kernels_.lanes * block_depth_, kLineBytes) : 0;
}

template <class T>
int64_t TileMultiplier<T>::scratch_size() const {
  return (packed_a_size() + packed_b_size()) * int64_t{sizeof(T)} +
         (stores_directly_ ? 0 : 2 * kBandRows * kMaxPanelBytes);
}

template <class T>
Range TileMultiplier<T>::columns_of(int64_t panel) const {
  return {first_vector(panel) * kernels_.lanes, std::min(first_vector(panel + 1) * kernels_.lanes, product_.columns)};
}

template <class T>
void TileMultiplier<T>::pack_b(const Block& block) const {
  const Product<T>& p = product_;
  const T* b = p.b + block.piece.offsets[kB] + block.depth.begin * p.b_depth_stride;
  const int64_t depth = block.depth.size();
  const int64_t first_column = columns_of(block.piece.panels.begin).begin;
  if (p.columns < kernels_.lanes) std::fill_n(block.packed_b, depth * kernels_.lanes, T{0});
  // Contiguous rows are read a few at a time across all the panels, so that the prefetcher can follow.
  const int64_t step = p.b_column_stride == 1 ? 16 : depth;
  for (int64_t k = 0; k < depth; k += step) {
    for (int64_t panel = block.piece.panels.begin; panel < block.piece.panels.end; ++panel) {
      const Range columns = columns_of(panel);
      const int64_t width = (first_vector(panel + 1) - first_vector(panel)) * kernels_.lanes;
      copy_block_({b + k * p.b_depth_stride + columns.begin * p.b_column_stride, p.b_depth_stride, p.b_column_stride},
                  std::min(step, depth - k), columns.size(),
                  block.packed_b + (columns.begin - first_column) * depth + k * width, width);
    }
  }
}

template <class T>
void TileMultiplier<T>::multiply_band(const Block& block, Range rows) const {
  const Product<T>& p = product_;
  const Offsets& offsets = block.piece.offsets;
  const int64_t depth = block.depth.size();
  const int64_t first_column = columns_of(block.piece.panels.begin).begin;
  std::array<int64_t, kBandRows> a_rows;
  std::array<int64_t, kBandRows> c_rows;
  p.a_rows.list(rows, a_rows.data());
  p.c_rows.list(rows, c_rows.data());
  Strip<T> strip;
  strip.rows = rows.size();
  strip.depth = depth;
  strip.a = p.a + offsets[kA];
  strip.a_rows = a_rows.data();
  strip.a_depth = block.a_depth;
  const bool runs_hold_fours = p.a_depth.depth() == 1 || (p.a_depth.size(0) % 4 == 0 && block.depth.begin % 4 == 0);
  strip.steps_are_adjacent = packs_a_ || (p.a_depth.strides(0)[0] == 1 && runs_hold_fours);

  if (packs_a_) {
    const int64_t step = p.a_depth.strides(0)[0];
    copy_block_({strip.a + a_rows[0] + block.depth.begin * step, p.a_rows.strides(0)[0], step}, rows.size(), depth,
                block.packed_a, packed_a_stride());
    for (size_t row = 0; row < a_rows.size(); ++row) a_rows[row] = static_cast<int64_t>(row) * packed_a_stride();
    strip.a = block.packed_a;
  }

  for (int64_t panel = block.piece.panels.begin; panel < block.piece.panels.end; ++panel) {
    const Range columns = columns_of(panel);
    strip.columns = std::max(columns.size(), kernels_.lanes);
    if (packs_b_) {
      strip.b = block.packed_b + (columns.begin - first_column) * depth;
      strip.b_stride = (first_vector(panel + 1) - first_vector(panel)) * kernels_.lanes;
    } else {
      strip.b = p.b + offsets[kB] + block.depth.begin * p.b_depth_stride + columns.begin;
      strip.b_stride = p.b_depth_stride;
    }
    T* c = p.c + offsets[kC] + columns.begin * p.c_column_stride;
    const Finish<T> finish = finish_at(p, block.piece, block.depth, rows.begin, columns.begin);
    if (stores_directly_) {
      strip.c = c;
      strip.c_rows = c_rows.data();
      strip.finish = finish;
      kernels_.strip(strip);
    } else {
      multiply_and_scatter(strip, columns.size(), finish, c, c_rows.data(), block.sums);
    }
  }
}

/// For a C that the tile cannot store: too narrow, transposed, or with such an addend.
template <class T>
void TileMultiplier<T>::multiply_and_scatter(Strip<T> strip, int64_t columns, Finish<T> finish, T* c,
                                             const int64_t* c_rows, T* sums) const {
  const Product<T>& p = product_;
  strip.c = sums;
  strip.c_rows = kRowsOf<kMaxPanelBytes / sizeof(T)>.data();
  kernels_.strip(strip);
  const auto advance = [&](int64_t step) { finish.addend += finish.addend != nullptr ? step : 0; };
  if (p.c_rows.depth() == 1 && (p.c_column_stride != 1 || columns < kShortestLine)) {
    T* by_column = sums + kBandRows * strip.c_rows[1];
    copy_block_({sums, 1, strip.c_rows[1]}, columns, strip.rows, by_column, kBandRows);
    for (int64_t column = 0; column < columns; ++column) {
      if (column > 0) advance(finish.addend_column_stride);
      finish_line(finish, by_column + column * kBandRows, strip.rows, c + c_rows[0] + column * p.c_column_stride,
                  p.c_rows.strides(0)[0], finish.addend_row_stride);
    }
    return;
  }
  for (int64_t row = 0; row < strip.rows; ++row) {
    if (row > 0) advance(finish.addend_row_stride);
    finish_line(finish, sums + strip.c_rows[row], columns, c + c_rows[row], p.c_column_stride,
                finish.addend_column_stride);
  }
}

template <class T>
void TileMultiplier<T>::run_block(const Piece& piece, Range depth, std::byte* scratch, bool is_packed) const {
  std::array<int64_t, kMaxBlockDepth> a_depth;
  if (packs_a_) {
    std::iota(a_depth.begin(), a_depth.begin() + depth.size(), 0);
  } else {
    product_.a_depth.list(depth, a_depth.data());
  }
  T* packed_a = reinterpret_cast<T*>(scratch);
  T* packed_b = packed_a + packed_a_size();
  const Block block{piece, depth, a_depth.data(), packed_a, packed_b, packed_b + packed_b_size()};
  if (packs_b_ && !is_packed) pack_b(block);
  for (int64_t row = piece.rows.begin; row < piece.rows.end; row += kBandRows) {
    multiply_band(block, {row, std::min(row + kBandRows, piece.rows.end)});
  }
}

template <class T>
void TileMultiplier<T>::run(const Piece& piece, std::byte* scratch) const {
  for_each_block(piece.panels, piece.depth, [&](Range panels, Range depth) {
    run_block({piece.offsets, piece.rows, panels, piece.depth}, depth, scratch, false);
  });
}

template class TileMultiplier<float>;
template class TileMultiplier<double>;
template class TileMultiplier<int32_t>;
template class TileMultiplier<int64_t>;

}  // namespace ebb::detail::cpu
