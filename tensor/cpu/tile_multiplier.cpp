#include <ebb/tensor/cpu/tile_multiplier.hpp>
#include <ebb/tensor/detail/layout.hpp>
#include <numeric>

namespace ebb::detail::cpu {
namespace {

constexpr int64_t kLineBytes = 64;
/// Half of a small level-2 cache.
constexpr int64_t kBlockBytes = int64_t{256} * 1024;
constexpr int64_t kMinBlockDepth = 256;
constexpr int64_t kMaxBlockDepth = 1024;
/// A multiple of every tile's height.
constexpr int64_t kBandRows = 24;
/// The rows whose offsets are listed at a time.
constexpr int64_t kListedRows = 8 * kBandRows;
constexpr int64_t kMaxPanelBytes = 256;

}  // namespace

/// The panels of a piece that share the cache, over one stretch of the depth.
template <class T>
struct TileMultiplier<T>::Block {
  const Piece& piece;
  Range panels;
  Range depth;
  const int64_t* a_depth;
  T* packed_a;
  T* packed_b;
};

template <class T>
TileMultiplier<T>::TileMultiplier(const Product<T>& product)
    : product_(product), kernels_(tile_kernels<T>()), copy_block_(block_copier(sizeof(T))) {
  constexpr int64_t kBlockSize = kBlockBytes / sizeof(T);
  const int64_t lanes = kernels_.lanes;
  const int64_t vectors = ceil_div(product.columns, lanes);
  panels_ = std::max(ceil_div(vectors, kernels_.max_vectors), vectors / kernels_.best_vectors);
  panel_vectors_ = vectors / panels_;
  narrow_panels_ = panels_ - vectors % panels_;

  const int64_t depth_limit = std::clamp(kBlockSize / (vectors * lanes), kMinBlockDepth, kMaxBlockDepth);
  block_depth_ = ceil_div(product.depth(), ceil_div(product.depth(), depth_limit));
  block_panels_ = std::clamp<int64_t>(kBlockSize / (block_depth_ * kernels_.best_vectors * lanes), 1, panels_);

  // Packing pays when the copy is used often enough, or when the tile cannot read the original at all.
  const bool a_is_matrix = product.a_rows.depth() == 1 && product.a_depth.depth() == 1;
  const int64_t a_step_bytes = product.a_depth.strides(0)[0] * int64_t{sizeof(T)};
  packs_a_ = a_is_matrix && a_step_bytes > kLineBytes && panels_ >= 4 && block_depth_ * a_step_bytes > kBlockBytes / 2;
  const bool b_is_readable = product.b_column_stride == 1 && product.columns >= lanes;
  const bool b_is_small = block_depth_ * product.b_depth_stride * int64_t{sizeof(T)} <= kBlockBytes / 8;
  packs_b_ = !b_is_readable || !(product.rows() <= 8 || (b_is_small && product.rows() <= 4 * kBandRows));

  const Finish<T>& finish = product.finish;
  stores_directly_ = product.columns >= lanes && product.c_column_stride == 1 &&
                     (finish.addend == nullptr || finish.addend_column_stride == 1);
}

template <class T>
int64_t TileMultiplier<T>::cycles() const {
  return product_.rows() * first_vector(panels_) * (product_.depth() + 8) / 2;
}

template <class T>
int64_t TileMultiplier<T>::packed_a_size() const {
  return packs_a_ ? round_up(kBandRows * block_depth_, kLineBytes) : 0;
}

template <class T>
int64_t TileMultiplier<T>::packed_b_size() const {
  const int64_t vectors = block_panels_ * panel_vectors_ + std::min(block_panels_, panels_ - narrow_panels_);
  return packs_b_ ? round_up(vectors * kernels_.lanes * block_depth_, kLineBytes) : 0;
}

template <class T>
int64_t TileMultiplier<T>::scratch_size() const {
  return (packed_a_size() + packed_b_size()) * int64_t{sizeof(T)};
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
  const int64_t first_column = columns_of(block.panels.begin).begin;
  if (p.columns < kernels_.lanes) std::fill_n(block.packed_b, depth * kernels_.lanes, T{0});
  // Contiguous rows are read a few at a time across all the panels, so that the prefetcher can follow.
  const int64_t step = p.b_column_stride == 1 ? 16 : depth;
  for (int64_t k = 0; k < depth; k += step) {
    for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel) {
      const Range columns = columns_of(panel);
      const int64_t width = (first_vector(panel + 1) - first_vector(panel)) * kernels_.lanes;
      copy_block_({b + k * p.b_depth_stride + columns.begin * p.b_column_stride, p.b_depth_stride, p.b_column_stride},
                  std::min(step, depth - k), columns.size(), block.packed_b + (columns.begin - first_column) * depth + k * width,
                  width);
    }
  }
}

template <class T>
void TileMultiplier<T>::multiply_band(const Block& block, Range rows, const int64_t* a_rows, const int64_t* c_rows) const {
  const Product<T>& p = product_;
  const Offsets& offsets = block.piece.offsets;
  const int64_t depth = block.depth.size();
  const int64_t first_column = columns_of(block.panels.begin).begin;
  Strip<T> strip{};
  strip.rows = rows.size();
  strip.depth = depth;
  strip.a = p.a + offsets[kA];
  strip.a_rows = a_rows;
  strip.a_depth = block.a_depth;

  std::array<int64_t, kBandRows> packed_rows;
  if (packs_a_) {
    const int64_t step = p.a_depth.strides(0)[0];
    copy_block_({strip.a + a_rows[0] + block.depth.begin * step, p.a_rows.strides(0)[0], step}, rows.size(), depth,
                block.packed_a, depth);
    for (size_t row = 0; row < packed_rows.size(); ++row) packed_rows[row] = static_cast<int64_t>(row) * depth;
    strip.a = block.packed_a;
    strip.a_rows = packed_rows.data();
  }

  for (int64_t panel = block.panels.begin; panel < block.panels.end; ++panel) {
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
    if (stores_directly_) {
      strip.c = c;
      strip.c_rows = c_rows;
      strip.finish = finish_at(p, block.piece, block.depth, rows.begin, columns.begin);
      kernels_.strip(strip);
      continue;
    }

    constexpr int64_t kSumStride = kMaxPanelBytes / sizeof(T);
    static constexpr auto kSumRows = [] {
      std::array<int64_t, kBandRows> table{};
      for (size_t row = 0; row < table.size(); ++row) table[row] = static_cast<int64_t>(row) * kSumStride;
      return table;
    }();
    alignas(kLineBytes) std::array<T, kBandRows * kSumStride> sums;
    strip.c = sums.data();
    strip.c_rows = kSumRows.data();
    kernels_.strip(strip);
    for (int64_t row = 0; row < rows.size(); ++row) {
      finish_line(finish_at(p, block.piece, block.depth, rows.begin + row, columns.begin), sums.data() + row * kSumStride, 1,
                  columns.size(), c + c_rows[row], p.c_column_stride, p.finish.addend_column_stride);
    }
  }
}

template <class T>
void TileMultiplier<T>::multiply_block(const Block& block) const {
  if (packs_b_) pack_b(block);
  const Range rows = block.piece.rows;
  std::array<int64_t, kListedRows> a_rows;
  std::array<int64_t, kListedRows> c_rows;
  for (int64_t first = rows.begin; first < rows.end; first += kListedRows) {
    const Range listed{first, std::min(first + kListedRows, rows.end)};
    product_.a_rows.list(listed, a_rows.data());
    product_.c_rows.list(listed, c_rows.data());
    for (int64_t row = 0; row < listed.size(); row += kBandRows) {
      multiply_band(block, {first + row, std::min(first + row + kBandRows, listed.end)}, a_rows.data() + row, c_rows.data() + row);
    }
  }
}

template <class T>
void TileMultiplier<T>::run(const Piece& piece, std::byte* scratch) const {
  T* packed_a = reinterpret_cast<T*>(scratch);
  std::array<int64_t, kMaxBlockDepth> a_depth;
  const int64_t blocks = ceil_div(piece.panels.size(), block_panels_);
  for (int64_t index = 0; index < blocks; ++index) {
    const Range share = share_of(piece.panels.size(), blocks, index);
    const Range panels{piece.panels.begin + share.begin, piece.panels.begin + share.end};
    for (int64_t k = piece.depth.begin; k < piece.depth.end; k += block_depth_) {
      const Range depth{k, std::min(k + block_depth_, piece.depth.end)};
      if (packs_a_) {
        std::iota(a_depth.begin(), a_depth.begin() + depth.size(), 0);
      } else {
        product_.a_depth.list(depth, a_depth.data());
      }
      multiply_block({piece, panels, depth, a_depth.data(), packed_a, packed_a + packed_a_size()});
    }
  }
}

template class TileMultiplier<float>;
template class TileMultiplier<double>;
template class TileMultiplier<int32_t>;
template class TileMultiplier<int64_t>;

}  // namespace ebb::detail::cpu
