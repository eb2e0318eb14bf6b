#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/cpu/gemm/tile_multiplier.hpp>
#include <numeric>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kLineBytes = 64;
constexpr int64_t kLevel1Bytes = int64_t{32} * 1024;
constexpr int64_t kLevel2Bytes = int64_t{256} * 1024;  // the part of it that a block can count on
constexpr int64_t kMaxBlockBytes = int64_t{1100} * 1024;
constexpr int64_t kMinBlockDepth = 256;
constexpr int64_t kMaxBlockDepth = 1024;
constexpr int64_t kMaxPanelBytes = 256;
constexpr int64_t kShortestLine = 16;
constexpr int64_t kFewestStreamingRows = 12, kMostStreamingRows = 400;

}  // namespace

/// One stretch of a piece's depth, with its scratch memory.
template <class T>
struct TileMultiplier<T>::Stretch {
  const Piece& piece;
  Range depth;
  const int64_t* a_depth;
  T* packed_a;
  T* packed_b;
  T* sums;
  Lookahead* ahead;
};

template <class T>
TileMultiplier<T>::TileMultiplier(const Product<T>& product)
    : product_(product), kernels_(tile_kernels<T>()), copy_block_(block_copier(sizeof(T))), panels_(product.columns) {
  constexpr int64_t kSize = sizeof(T);
  const int64_t lanes = kernels_.lanes;

  // A narrow B can go deeper, which saves passes over C.
  const int64_t depth_limit = std::clamp(kLevel2Bytes / (panels_.width() * kSize), kMinBlockDepth, kMaxBlockDepth);
  block_depth_ = round_up(ceil_div(product.depth(), ceil_div(product.depth(), depth_limit)), 4);

  // Packing pays when the copy is read often enough, or when the original's stride crowds it into a few cache sets.
  const bool a_is_matrix = product.a_rows.depth() == 1 && product.a_depth.depth() == 1;
  const int64_t a_step_bytes = product.a_depth.strides(0)[0] * kSize;
  const bool a_has_runs = product.a_rows.strides(0)[0] == 1 && product.a_rows.size(0) >= kShortestLine;
  packs_a_ = (a_is_matrix || a_has_runs) && panels() >= 4 && a_step_bytes > kLineBytes &&
             block_depth_ * a_step_bytes > kLevel2Bytes / 2;
  const int64_t b_step_bytes = product.b_depth_stride * kSize;
  int64_t rows_unpacked = b_step_bytes % 1024 == 0 ? 8 : kBandRows / 2;
  if (block_depth_ * b_step_bytes <= kLevel1Bytes) rows_unpacked = kBandRows;
  packs_b_ = product.packed_b == nullptr &&
             (product.b_column_stride != 1 || product.columns < lanes || product.rows() > rows_unpacked);

  // Fewer rows must never need more scratch memory.
  streams_b_ = std::floating_point<T> && product.depth() * product.columns * kSize > kLevel2Bytes &&
               product.rows() < kMostStreamingRows && (product.rows() >= kFewestStreamingRows || packs_b_);
  // A streamed block and the next must fit in the cache. Of a packed B, only one panel is contiguous.
  const int64_t streamed_bytes = product.packed_b != nullptr ? 0 : kLevel2Bytes / 2;
  const int64_t panel_bytes = block_depth_ * kernels_.max_vectors * lanes * kSize;
  block_panels_ = std::clamp<int64_t>((streams_b_ ? streamed_bytes : kMaxBlockBytes) / panel_bytes, 1, panels());

  const Finish<T>& finish = product.finish;
  stores_directly_ =
      product.columns >= lanes && product.c_column_stride == 1 && (!product.addend || finish.addend_column_stride == 1);
}

template <class T>
int64_t TileMultiplier<T>::cycles() const {
  return product_.rows() * (panels_.width() / kernels_.lanes) * (product_.depth() + 8) / 2;
}

template <class T>
int64_t TileMultiplier<T>::packed_a_size() const {
  return packs_a_ ? kBandRows * spread_stride<T>(block_depth_) : 0;
}

template <class T>
int64_t TileMultiplier<T>::packed_b_size() const {
  const int64_t width = std::min(block_panels_ * kernels_.max_vectors * kernels_.lanes, panels_.width());
  return packs_b_ ? round_up(width * block_depth_, kLineBytes) : 0;
}

template <class T>
int64_t TileMultiplier<T>::scratch_size() const {
  return (packed_a_size() + packed_b_size()) * int64_t{sizeof(T)} +
         (stores_directly_ ? 0 : 2 * kBandRows * kMaxPanelBytes);
}

template <class T>
void TileMultiplier<T>::pack_band(const Strip<T>& band, const Stretch& block) const {
  const Product<T>& p = product_;
  const int64_t stride = spread_stride<T>(block_depth_);
  if (p.a_rows.depth() == 1 && p.a_depth.depth() == 1) {
    const int64_t step = p.a_depth.strides(0)[0];
    return copy_block_({band.a + band.a_rows[0] + block.depth.begin * step, p.a_rows.strides(0)[0], step}, band.rows,
                       band.depth, block.packed_a, stride);
  }
  // Transposed patches have contiguous runs of rows. A few steps of those make a matrix, which can be transposed.
  std::array<int64_t, kBandRows + 1> starts{0};
  size_t runs = 0;
  for (int64_t row = 1; row <= band.rows; ++row) {
    if (row == band.rows || band.a_rows[row] != band.a_rows[row - 1] + 1) starts[++runs] = row;
  }
  constexpr int64_t kSteps = 16;
  std::array<int64_t, kSteps> offsets;
  alignas(kLineBytes) std::array<T, kSteps * kBandRows> matrix;
  for (int64_t k = 0; k < band.depth; k += kSteps) {
    const int64_t steps = std::min(kSteps, band.depth - k);
    p.a_depth.list({block.depth.begin + k, block.depth.begin + k + steps}, offsets.data());
    for (int64_t i = 0; i < steps; ++i) {
      for (size_t run = 0; run < runs; ++run) {
        std::copy_n(band.a + offsets[i] + band.a_rows[starts[run]], starts[run + 1] - starts[run],
                    matrix.data() + i * kBandRows + starts[run]);
      }
    }
    copy_block_({matrix.data(), 1, kBandRows}, band.rows, steps, block.packed_a + k, stride);
  }
}

template <class T>
void TileMultiplier<T>::multiply_band(const Stretch& block, Range rows) const {
  const Product<T>& p = product_;
  const Offsets& offsets = block.piece.offsets;
  const int64_t depth = block.depth.size();
  std::array<int64_t, kBandRows> a_rows;
  std::array<int64_t, kBandRows> c_rows;
  p.a_rows.list(rows, a_rows.data());
  p.c_rows.list(rows, c_rows.data());
  Strip<T> strip;
  strip.rows = rows.size();
  strip.depth = depth;
  strip.ahead = block.ahead;
  strip.a = p.a.template as<T>() + offsets[kA];
  strip.a_rows = a_rows.data();
  strip.a_depth = block.a_depth;
  const bool runs_hold_fours = p.a_depth.depth() == 1 || (p.a_depth.size(0) % 4 == 0 && block.depth.begin % 4 == 0);
  strip.steps_are_adjacent = packs_a_ || (p.a_depth.strides(0)[0] == 1 && runs_hold_fours);

  if (packs_a_) {
    pack_band(strip, block);
    for (size_t row = 0; row < a_rows.size(); ++row)
      a_rows[row] = static_cast<int64_t>(row) * spread_stride<T>(block_depth_);
    strip.a = block.packed_a;
  }

  for (int64_t panel = block.piece.panels.begin; panel < block.piece.panels.end; ++panel) {
    const Range columns = panels_.columns_of(panel);
    strip.columns = std::max(columns.size(), kernels_.lanes);
    strip.b_stride = panels_.width_of(panel);
    if (p.packed_b != nullptr) {
      strip.b = p.packed_b + columns.begin * p.depth() + block.depth.begin * strip.b_stride;
    } else if (packs_b_) {
      strip.b = block.packed_b + panels_.width_of({block.piece.panels.begin, panel}) * depth;
    } else {
      strip.b = p.b.template as<T>() + offsets[kB] + block.depth.begin * p.b_depth_stride + columns.begin;
      strip.b_stride = p.b_depth_stride;
    }
    T* c = p.c.template as<T>() + offsets[kC] + columns.begin * p.c_column_stride;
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
  constexpr int64_t kWorthAMask = 6;
  if (p.c_column_stride == 1 && columns >= kWorthAMask && columns < kernels_.lanes &&
      (finish.addend == nullptr || finish.addend_column_stride == 1)) {
    const int64_t stride = strip.c_rows[1];
    strip.columns = columns;
    strip.c = c;
    strip.c_rows = c_rows;
    strip.finish = finish;
    return kernels_.finish_rows(strip, sums, stride);
  }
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
void TileMultiplier<T>::run_block(const Piece& piece, Range depth, std::byte* scratch, bool is_packed,
                                  Lookahead* ahead) const {
  std::array<int64_t, kMaxBlockDepth> a_depth;
  if (packs_a_) {
    std::iota(a_depth.begin(), a_depth.begin() + depth.size(), 0);
  } else {
    product_.a_depth.list(depth, a_depth.data());
  }
  T* packed_a = reinterpret_cast<T*>(scratch);
  T* packed_b = packed_a + packed_a_size();
  const Stretch block{piece, depth, a_depth.data(), packed_a, packed_b, packed_b + packed_b_size(), ahead};
  const Product<T>& p = product_;
  if (packs_b_ && !is_packed) {
    panels_.pack(p.b_block(piece.offsets[kB]).part(depth, {0, p.columns}), piece.panels, packed_b);
  }
  for (int64_t row = piece.rows.begin; row < piece.rows.end; row += kBandRows) {
    const Range rows{row, std::min(row + kBandRows, piece.rows.end)};
    multiply_band(block, rows);
    if (p.epilogue != nullptr && depth.end == p.depth() && !streams_b_)
      run_epilogue(p, piece.offsets, rows, panels_.columns_of(piece.panels));
  }
}

template <class T>
Lookahead TileMultiplier<T>::lookahead_for(const Offsets& item, Range panels, Range depth) const {
  constexpr int64_t kSize = sizeof(T);
  const Product<T>& p = product_;
  const Range columns = panels_.columns_of(panels);
  const auto rows_from = [&](const T* first, int64_t rows, int64_t length, int64_t stride) {
    return Lookahead{reinterpret_cast<uintptr_t>(first), rows, length * kSize, stride * kSize};
  };
  if (p.packed_b != nullptr) {
    constexpr int64_t kEach = Lookahead::kBytesEach / kSize;
    const int64_t width = panels_.width_of(panels.begin);
    return rows_from(p.packed_b + columns.begin * p.depth() + depth.begin * width, depth.size() * width / kEach, kEach,
                     kEach);
  }
  const T* first = p.b_block(item[kB]).part(depth, columns).template as<T>();
  if (p.b_column_stride == 1) return rows_from(first, depth.size(), columns.size(), p.b_depth_stride);
  return p.b_depth_stride == 1 ? rows_from(first, columns.size(), depth.size(), p.b_column_stride) : Lookahead();
}

/// Each block waits until the next one is known, and fetches that as it runs. The last fetches the panels that follow,
/// which are likely to be this thread's next piece.
template <class T>
void TileMultiplier<T>::run_streaming(const Piece& piece, std::byte* scratch) const {
  std::optional<std::pair<Range, Range>> waiting;
  const auto run_before = [&](Range next_panels, Range next_depth) {
    if (waiting) {
      Lookahead ahead = next_panels.size() > 0 ? lookahead_for(piece.offsets, next_panels, next_depth) : Lookahead();
      run_block({piece.offsets, piece.rows, waiting->first, piece.depth}, waiting->second, scratch, false, &ahead);
    }
    waiting.emplace(next_panels, next_depth);
  };
  for_each_block(piece.panels, piece.depth, run_before);
  run_before({piece.panels.end, std::min(piece.panels.end + block_panels_, panels())},
             {piece.depth.begin, std::min(piece.depth.begin + block_depth_, piece.depth.end)});
  // A block's rows would be too short for it.
  if (product_.epilogue != nullptr) run_epilogue(product_, piece.offsets, piece.rows, panels_.columns_of(piece.panels));
}

template <class T>
void TileMultiplier<T>::run(const Piece& piece, std::byte* scratch) const {
  if (streams_b_) return run_streaming(piece, scratch);
  for_each_block(piece.panels, piece.depth, [&](Range panels, Range depth) {
    run_block({piece.offsets, piece.rows, panels, piece.depth}, depth, scratch, false);
  });
}

template class TileMultiplier<float>;
template class TileMultiplier<double>;
template class TileMultiplier<int32_t>;
template class TileMultiplier<int64_t>;

}  // namespace ebb::detail::cpu
