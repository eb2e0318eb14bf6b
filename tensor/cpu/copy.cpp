#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/simd/blocks.hpp>
#include <ebb/tensor/cpu/staging.hpp>

namespace ebb::detail::cpu {
namespace {

enum : uint8_t { kFrom, kTo };

/// Each run costs a call, so two or three elements, such as a pixel's colours, give way to the level around them.
Loop with_long_runs(const Loop& loop) {
  constexpr int64_t kShortest = 4;
  if (loop.depth() < 2 || loop.size(0) >= kShortest || loop.size(1) <= loop.size(0)) return loop;
  Loop swapped;
  swapped.nest(loop.size(1), loop.strides(1)).nest(loop.size(0), loop.strides(0));
  for (size_t level = 2; level < loop.depth(); ++level) swapped.nest(loop.size(level), loop.strides(level));
  return swapped;
}

constexpr int64_t kShortestTransposedSide = 4;

/// Level 0 and one more as blocks, in bands of rows. A transposition then uses whole cache lines on both sides.
void copy_blocks(const Loop& loop, size_t second, const Array& source, const Array& destination) {
  constexpr int64_t kBandRows = 64;
  const int64_t size = element_size(source.dtype);
  Loop planes;
  for (size_t level = 1; level < loop.depth(); ++level) {
    if (level != second) planes.nest(loop.size(level), loop.strides(level));
  }
  const int64_t rows = loop.size(second);
  const int64_t columns = loop.size(0);
  const Offsets& down = loop.strides(second);
  const int64_t across = loop.strides(0)[kFrom];
  const int64_t width = size == 1 && across > 1 ? kBandRows : columns;  // those are transposed one by one
  const int64_t bands = ceil_div(rows, kBandRows);
  parallel_for(planes.count() * bands, threads_for(loop.count() / 2, planes.count() * bands), [&](Range tasks, int) {
    for (int64_t task = tasks.begin; task < tasks.end; ++task) {
      const Offsets plane = planes.at(task / bands);
      const int64_t row = task % bands * kBandRows;
      for (int64_t column = 0; column < columns; column += width) {
        read_rows({Elements(source) + (plane[kFrom] + row * down[kFrom] + column * across),
                   std::min(kBandRows, rows - row), std::min(width, columns - column), down[kFrom], across},
                  Elements(destination) + (plane[kTo] + row * down[kTo] + column), down[kTo]);
      }
    }
  });
}

void copy_run(const Block& from, const Block& to) {
  if (to.is_contiguous()) return read_block(from, to.data, to.dtype);
  if (from.is_contiguous()) return write_block(from.data, from.dtype, to);
  const int64_t capacity = kStageBytes / element_size(to.dtype);
  alignas(64) std::array<std::byte, kStageBytes> between;
  for (int64_t first = 0; first < to.columns; first += capacity) {
    const auto part_of = [&](Block run) {
      run.data += first * run.column_stride * element_size(run.dtype);
      run.columns = std::min(capacity, run.columns - first);
      return run;
    };
    read_block(part_of(from), between.data(), to.dtype);
    write_block(between.data(), to.dtype, part_of(to));
  }
}

}  // namespace

void copy(const Array& source, const Array& destination) {
  constexpr int64_t kShortRowBytes = 1024;
  const Loop loop = with_long_runs(
      {destination.shape, destination.order(), {source.strides_for(destination.shape), destination.strides}});
  if (loop.count() == 0) return;
  const Offsets& strides = loop.strides(0);
  if (loop.depth() > 1 && strides[kTo] == 1) {
    if (const size_t level = transposed_level(loop, kShortestTransposedSide); level != 0)
      return copy_blocks(loop, level, source, destination);
    if (loop.size(0) * element_size(source.dtype) <= kShortRowBytes) return copy_blocks(loop, 1, source, destination);
  }
  const int64_t cycles = std::max(std::abs(strides[kFrom]), strides[kTo]) > 2 ? 4 * loop.count() : loop.count() / 2;
  parallel_for(loop.count(), threads_for(cycles, loop.count()), [&](Range range, int) {
    loop.for_each_run(range, [&](const Offsets& at, int64_t count) {
      copy_run({Elements(source) + at[kFrom], 1, count, 0, strides[kFrom]},
               {Elements(destination) + at[kTo], 1, count, 0, strides[kTo]});
    });
  });
}

void run(const Flip& flip, const Operands& operands, Workspace& /*workspace*/) {
  Array backwards = operands[Flip::source];
  for (int64_t dim = 0; dim < backwards.rank() && backwards.numel() > 0; ++dim) {
    if (!flip.dims.contains(dim)) continue;
    backwards.address = backwards.address_at((backwards.shape[dim] - 1) * backwards.strides[dim]);
    backwards.strides[dim] *= -1;
  }
  copy(backwards, operands[Flip::result]);
}

void run(const Copy& /*copy*/, const Operands& operands, Workspace& /*workspace*/) {
  copy(operands[Copy::source], operands[Copy::result]);
}

void run(const Fill& fill, const Operands& operands, Workspace& /*workspace*/) {
  const Array& result = operands[Fill::result];
  visit_dtype(result.dtype, [&]<class T>(T) {
    T value = scalar_as<T>(fill.value);
    if (std::bit_cast<std::array<char, sizeof(T)>>(value) == std::array<char, sizeof(T)>{} && is_dense(result)) {
      const int64_t count = result.numel();
      return parallel_for(count, threads_for(count * int64_t{sizeof(T)} / 16, count), [&](Range range, int) {
        std::fill(result.at(range.begin), result.at(range.end), std::byte{0});
      });
    }
    copy({reinterpret_cast<std::byte*>(&value), result.dtype}, result);
  });
}

}  // namespace ebb::detail::cpu
