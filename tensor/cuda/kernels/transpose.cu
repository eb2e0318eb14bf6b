// A copy whose source and result are contiguous along different dimensions passes through tiles in shared memory, so
// that a warp both reads and writes neighbours.

#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/cuda/kernels/walk.hpp>

namespace ebb::detail::cuda {
namespace {

constexpr int kSide = kWarp;
constexpr int kRowsAtOnce = kBlock / kSide;

/// The source is contiguous along the rows' index, and the result along the columns'.
struct TransposeArguments {
  const std::byte* source;
  Elements result;
  int64_t rows, columns;
  int64_t column_stride, row_stride;  // in the source, and in the result
  Walk<4> tiles;                      // their offsets in both, their first row and their first column
};

template <class From>
EBB_KERNEL transpose_tiles(const __grid_constant__ TransposeArguments task) {
  __shared__ std::array<std::array<Compute<From>, kSide + 1>, kSide>
      tile;  // the odd width spreads a column over all banks
  const int x = static_cast<int>(threadIdx.x) % kSide;
  const int y = static_cast<int>(threadIdx.x) / kSide;
  for (int64_t index = blockIdx.x; index < task.tiles.count(); index += gridDim.x) {
    const auto [from, to, first_row, first_column] = task.tiles.at(index);
    const From* source = reinterpret_cast<const From*>(task.source) + from;
    EBB_UNROLL
    for (int column = 0; column < kSide; column += kRowsAtOnce) {
      if (first_row + x < task.rows && first_column + column + y < task.columns)
        tile[column + y][x] = convert<Compute<From>>(source[x + (column + y) * task.column_stride]);
    }
    __syncthreads();
    for (int row = y; row < kSide; row += kRowsAtOnce) {
      if (first_row + row < task.rows && first_column + x < task.columns)
        task.result.store(to + row * task.row_stride + x, tile[x][row]);
    }
    __syncthreads();  // before the next tile
  }
}

}  // namespace

bool transpose_in_tiles(const Array& source, const Array& destination, const Loop& loop) {
  const size_t level = transposed_level(loop, kShortestTiledSide);
  if (level == 0 || !takes(FastPath::transposes)) return false;
  const int64_t column_stride = loop.strides(0)[0];
  const int64_t row_stride = loop.strides(level)[1];
  Loop tiles;
  tiles.nest(ceil_div(loop.size(0), kSide), {kSide * column_stride, kSide, 0, kSide});
  tiles.nest(ceil_div(loop.size(level), kSide), {kSide, kSide * row_stride, kSide, 0});
  for (size_t other = 1; other < loop.depth(); ++other) {
    if (other != level) tiles.nest(loop.size(other), {loop.strides(other)[0], loop.strides(other)[1]});
  }
  const TransposeArguments task{
      source.data(), Elements::of(&destination), loop.size(level), loop.size(0), column_stride, row_stride,
      Walk<4>(tiles)};
  visit_dtype(source.dtype, [&]<class From>(From) {
    launch("transpose_tiles", transpose_tiles<From>, {std::min(tiles.count(), context().max_blocks())}, task);
  });
  return true;
}

}  // namespace ebb::detail::cuda
