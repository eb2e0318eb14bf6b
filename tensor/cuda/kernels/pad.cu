#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/team.cuh>
#include <ebb/tensor/cuda/kernels/vectors.cuh>

namespace ebb::detail::cuda {
namespace {

struct PaddedMatrix {
  explicit PaddedMatrix(const Array& array)
      : elements(array), rows(array.shape[0]), columns(array.shape[1]), row_stride(array.strides[0]) {}

  Vectors<float> elements;
  int64_t rows, columns, row_stride;
};

struct PadArguments {
  PaddedMatrix source, result;
  Rounds rounds;
};

/// The vectors are aligned in the result, since a warp's scattered loads meet in the cache and its stores would not.
EBB_KERNEL pad_rows(const __grid_constant__ PadArguments task) {
  const PaddedMatrix& source = task.source;
  const PaddedMatrix& result = task.result;
  task.rounds.for_each([&](const Share& share) {
    if (!share.exists) return;
    const int64_t row = share.result;
    const AlignedRun run(result.elements, row * result.row_stride, result.columns);
    const auto fetch = [&](int64_t i) {
      const auto count = static_cast<int>(std::min<int64_t>(source.columns - run[i].first, run[i].count));
      if (row >= source.rows || count <= 0) return Vectors<float>::Fetched{};
      return source.elements.fetch({row * source.row_stride + run[i].first, count});
    };
    overlapped<2>(share.first, run.vectors(), share.step, fetch, [&](int64_t i, const auto& fetched) {
      result.elements.store(run[i].after(row * result.row_stride), source.elements.values(fetched));
    });
  });
}

}  // namespace

void copy_with_padding(const Array& source, const Array& result) {
  const int64_t rows = result.shape[0];
  const int64_t vectors = ceil_div(result.shape[1], kVector);
  const Teams teams = Teams::for_rows(rows, vectors);
  const Rounds rounds{teams, rows, teams.parts_for(rows, vectors, 4)};
  launch("pad_rows", pad_rows, rounds.grid(), PadArguments{PaddedMatrix(source), PaddedMatrix(result), rounds});
}

}  // namespace ebb::detail::cuda
