// Shares a product out among threads.

#include <bit>
#include <ebb/tensor/cpu/gemm/narrow_multiplier.hpp>
#include <ebb/tensor/cpu/gemm/tile_multiplier.hpp>
#include <ebb/tensor/cpu/gemm/vector_multiplier.hpp>
#include <limits>

namespace ebb::detail::cpu {
namespace {

/// How each batch item is cut up.
struct Grid {
  int64_t row_shares = 1;
  int64_t panel_shares = 1;
};

/// The cut that leaves the busiest thread the least to multiply and to read.
Grid grid_for(int threads, int64_t items, int64_t rows, int64_t columns, int64_t panels) {
  constexpr int64_t kReadA = 4;  // an element read costs as much as this many multiplications
  constexpr int64_t kReadB = 12;
  Grid best;
  if (threads == 1) return best;
  int64_t least = std::numeric_limits<int64_t>::max();
  const int64_t row_steps = ceil_div(rows, Piece::kRowStep);
  for (int64_t panel_shares = 1; panel_shares <= std::min<int64_t>(threads, panels); ++panel_shares) {
    for (int64_t row_shares = 1; row_shares <= std::min(threads / panel_shares, row_steps); ++row_shares) {
      const int64_t m = ceil_div(row_steps, row_shares) * Piece::kRowStep;
      const int64_t n = ceil_div(panels, panel_shares) * columns / panels;
      const int64_t cost = ceil_div(items * row_shares * panel_shares, threads) * (m * n + kReadA * m + kReadB * n);
      if (cost < least) {
        least = cost;
        best = {row_shares, panel_shares};
      }
    }
  }
  return best;
}

Range rows_of(Range steps, int64_t rows) {
  return {steps.begin * Piece::kRowStep, std::min(steps.end * Piece::kRowStep, rows)};
}

Range part_of_depth(int64_t depth, int64_t parts, int64_t part) {
  const Range steps = share_of(ceil_div(depth, Piece::kDepthStep), parts, part);
  return {steps.begin * Piece::kDepthStep, std::min(steps.end * Piece::kDepthStep, depth)};
}

/// Block by block: each thread packs the block of B once, and can then take any rows that are left.
template <class T>
void share_rows(const Product<T>& product, const TileMultiplier<T>& multiplier, int threads, Workspace& workspace) {
  constexpr int64_t kSmallestRange = 3;  // in steps: whole tiles of 4 rows and of 6
  const int64_t scratch_size = multiplier.scratch_size();
  auto* scratch = workspace.reserve<std::byte>(threads * scratch_size);
  auto* has_packed = workspace.reserve<bool>(threads);
  multiplier.for_each_block({0, multiplier.panels()}, {0, product.depth()}, [&](Range panels, Range depth) {
    std::fill_n(has_packed, threads, false);
    balanced_for(ceil_div(product.rows(), Piece::kRowStep), threads, kSmallestRange, [&](Range steps, int thread) {
      const Piece piece{{}, rows_of(steps, product.rows()), panels, {0, product.depth()}};
      multiplier.run_block(piece, depth, scratch + thread * scratch_size, std::exchange(has_packed[thread], true));
    });
  });
}

/// A thread that has finished its own panels takes some of the others'.
template <class T>
void share_panels(const Product<T>& product, const TileMultiplier<T>& multiplier, int threads, Workspace& workspace) {
  const int64_t scratch_size = multiplier.scratch_size();
  auto* scratch = workspace.reserve<std::byte>(threads * scratch_size);
  const int64_t smallest = product.packed_b != nullptr ? 1 : 2;
  balanced_for(multiplier.panels(), threads, smallest, [&](Range panels, int thread) {
    multiplier.run({{}, {0, product.rows()}, panels, {0, product.depth()}}, scratch + thread * scratch_size);
  });
}

/// With `parts` above 1, part i of the depth goes to batch item i.
template <class Multiplier, class T>
void share_out(const Product<T>& product, int64_t parts, Workspace& workspace) {
  constexpr int64_t kRowsWorthPacking = 200;
  const Multiplier multiplier(product);
  const int64_t items = product.batch.count();
  const int64_t rows = product.rows();
  const int64_t row_steps = ceil_div(rows, Piece::kRowStep);
  const int threads = threads_for(multiplier.cycles() * items / parts, items * row_steps * multiplier.panels());
  const Grid grid = grid_for(threads, items, rows, product.columns, multiplier.panels());
  if constexpr (std::same_as<Multiplier, TileMultiplier<T>>) {
    const bool is_shared = threads > 1 && items == 1;
    if (is_shared && multiplier.streams_b() && grid.row_shares == 1)
      return share_panels(product, multiplier, threads, workspace);
    if (is_shared && !multiplier.streams_b() && (grid.panel_shares == 1 || rows >= threads * kRowsWorthPacking))
      return share_rows(product, multiplier, threads, workspace);
  }

  const int64_t shares = grid.row_shares * grid.panel_shares;
  const int64_t scratch_size = multiplier.scratch_size();
  auto* scratch = workspace.reserve<std::byte>(threads * scratch_size);
  balanced_for(items * shares, threads, 1, [&](Range tasks, int thread) {
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const int64_t item = task / shares;
      multiplier.run({.offsets = product.batch.at(item),
                      .rows = rows_of(share_of(row_steps, grid.row_shares, task % shares / grid.panel_shares), rows),
                      .panels = share_of(multiplier.panels(), grid.panel_shares, task % grid.panel_shares),
                      .depth = part_of_depth(product.depth(), parts, item % parts)},
                     scratch + thread * scratch_size);
    }
  });
}

template <class T>
void multiply_in_parts(const Product<T>& product, int64_t parts, Workspace& workspace) {
  if (VectorMultiplier<T>::suits(product)) return share_out<VectorMultiplier<T>>(product, parts, workspace);
  if constexpr (sizeof(T) == 4) {
    if (product.is_narrow()) return share_out<NarrowMultiplier<T>>(product, parts, workspace);
  }
  share_out<TileMultiplier<T>>(product, parts, workspace);
}

/// A small result of long sums offers threads little to share but the sums themselves. That also spares them
/// packing the same B twice.
template <class T>
int64_t parts_for(const Product<T>& product) {
  constexpr int64_t kMaxParts = 16;
  constexpr int64_t kMinDepth = 512;
  constexpr int64_t kMinMultiplications = 32'768;
  constexpr int64_t kCachedResult = 65'536;
  if (product.batch.count() > 1) return 1;
  const int64_t rows = product.rows();
  const int64_t depth =
      std::max({kMinDepth, std::max(rows, product.columns) * (rows * product.columns <= kCachedResult ? 1 : 4),
                kMinMultiplications / (rows * product.columns)});
  return static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(product.depth() / depth, 1, kMaxParts))));
}

template <class T>
void multiply_and_add_parts(const Product<T>& product, int64_t parts, Workspace& workspace) {
  const int64_t rows = product.rows();
  const int64_t columns = product.columns;
  Product<T> partial = product;
  T* all_sums = workspace.reserve<T>(parts * rows * columns);
  partial.c = all_sums;
  partial.c_rows = Loop(rows, columns);
  partial.c_column_stride = 1;
  partial.addend = {};
  partial.finish = {};
  partial.batch = Loop().nest(parts, {0, 0, rows * columns, 0});
  multiply_in_parts(partial, parts, workspace);

  parallel_for(rows, threads_for(parts * rows * columns / 2, rows), [&](Range range, int) {
    for (int64_t row = range.begin; row < range.end; ++row) {
      T* sums = all_sums + row * columns;
      for (int64_t part = 1; part < parts; ++part) {
        std::transform(sums, sums + columns, sums + part * rows * columns, sums, std::plus<T>());
      }
      finish_line(product, {}, row, 0, false, sums, columns);
    }
  });
}

}  // namespace

template <class T>
void finish_line(const Product<T>& product, const Offsets& item, int64_t row, int64_t column, bool goes_down, T* sums,
                 int64_t count) {
  const Elements c = product.c + (item[kC] + product.c_rows.at(row)[0] + column * product.c_column_stride);
  const Elements addend = product.addend ? addend_at(product, item, row, column) : Elements();
  Finish<T> finish = product.finish;
  const int64_t c_step = goes_down ? product.c_rows.strides(0)[0] : product.c_column_stride;
  const int64_t addend_step = goes_down ? finish.addend_row_stride : finish.addend_column_stride;
  finish.addend = addend.as<T>();
  if (c.are<T>() && (!addend || addend.are<T>()))
    return finish_line(finish, sums, count, c.as<T>(), c_step, addend_step);
  std::array<T, 256> terms;
  for (int64_t first = 0; first < count; first += std::ssize(terms)) {
    const int64_t length = std::min(std::ssize(terms), count - first);
    if (addend) read_block({addend + first * addend_step, 1, length, 0, addend_step}, terms.data(), dtype_of<T>());
    finish.addend = addend ? terms.data() : nullptr;
    finish_line(finish, sums + first, length, sums + first, 1, 1);
  }
  write_block(sums, dtype_of<T>(), {c, 1, count, 0, c_step});
}

template <class T>
int64_t packed_size(const Product<T>& product) {
  return Panels<T>(product.columns).width() * Packer<T>(product.in_bf16).words_for(product.depth());
}

template <class T>
void pack_b(const Product<T>& product, Elements b, T* packed) {
  Panels<T>(product.columns)
      .pack({b, product.depth(), product.columns, product.b_depth_stride, product.b_column_stride}, packed,
            Packer<T>(product.in_bf16));
}

template <class T>
void multiply(const Product<T>& product, Workspace& workspace) {
  const int64_t parts = parts_for(product);
  const bool finishes_rows = parts == 1 && product.c_column_stride == 1 && !VectorMultiplier<T>::suits(product);
  if (product.epilogue != nullptr && !finishes_rows) {
    Product<T> alone = product;
    alone.epilogue = nullptr;
    multiply(alone, workspace);
    product.epilogue->run_all();
  } else if (parts == 1) {
    multiply_in_parts(product, 1, workspace);
  } else {
    multiply_and_add_parts(product, parts, workspace);
  }
}

template <class T>
std::optional<Packing> packing_of_b(const Product<T>& product, Input input, PackedFormat format) {
  for (size_t level = 0; level < product.batch.depth(); ++level) {
    if (product.batch.strides(level)[kB] != 0) return {};
  }
  // Widened panels would take the memory that the halves are there to save.
  const bool pays = product.is_narrow() ? Packer<T>(product.in_bf16).in_pairs() || product.b.template are<T>()
                                        : TileMultiplier<T>(product).packs_b();
  if (VectorMultiplier<T>::suits(product) || !pays) return {};
  const auto pack = [product](const Operands& operands) {
    pack_b(product, operands[HostCode::source], operands[HostCode::result].as<T>());
  };
  Packing packing = make_packing(input, format, dtype_of<T>(), packed_size(product), pack, product.in_bf16);
  // From these many rows on, packing on each use takes under a tenth of the time. Transposing takes longer.
  constexpr int64_t kRowsForCopying = 96, kRowsForTransposing = 1024;
  packing.preparation.saves_little =
      !product.is_narrow() && product.rows() >= (product.b_column_stride == 1 ? kRowsForCopying : kRowsForTransposing);
  return packing;
}

template int64_t packed_size(const Product<float>&);
template int64_t packed_size(const Product<double>&);
template void pack_b(const Product<float>&, Elements, float*);
template void pack_b(const Product<double>&, Elements, double*);
template std::optional<Packing> packing_of_b(const Product<float>&, Input, PackedFormat);
template std::optional<Packing> packing_of_b(const Product<double>&, Input, PackedFormat);
template void multiply(const Product<float>&, Workspace&);
template void multiply(const Product<double>&, Workspace&);
template void multiply(const Product<int32_t>&, Workspace&);
template void multiply(const Product<int64_t>&, Workspace&);

}  // namespace ebb::detail::cpu
