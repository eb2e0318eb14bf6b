// One launch makes many copies: each gets a run of the grid's blocks.

#include <ebb/tensor/cuda/fusions.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/vectors.cuh>
#include <ebb/tensor/cuda/kernels/walk.hpp>

namespace ebb::detail::cuda {
namespace {

constexpr size_t kMaxCopyDepth = 3;

/// A Walk in a fifth of the bytes.
struct SmallCopy {
  struct Level {
    Divisor by_size;
    uint32_t size, source_stride, result_stride;
  };

  __device__ void copy_element(uint32_t position) const {
    uint32_t from = 0;
    uint32_t to = 0;
    EBB_UNROLL
    for (const Level& level : levels) {
      const uint32_t outer = level.by_size.divide(position);
      from += (position - outer * level.size) * level.source_stride;
      to += (position - outer * level.size) * level.result_stride;
      position = outer;
    }
    const Elements destination{result, result_dtype};
    if (source == nullptr) return destination.store(to, 0.F);
    visit_dtype(source_dtype, [&]<class T>(T) { destination.store(to, reinterpret_cast<const T*>(source)[from]); });
  }

  std::byte *source, *result;
  std::array<Level, kMaxCopyDepth> levels;
  uint32_t count;
  DType source_dtype, result_dtype;
  bool comes_in_vectors;
};

struct CopyBatchArguments {
  std::array<unsigned, CopyBatch::kMaxCopies + 1> first_block;
  std::array<SmallCopy, CopyBatch::kMaxCopies> copies;
};

EBB_KERNEL copy_batch(const __grid_constant__ CopyBatchArguments task) {
  int index = 0;
  while (blockIdx.x >= task.first_block[index + 1]) ++index;
  const SmallCopy& copy = task.copies[index];
  const int64_t first = int64_t{blockIdx.x - task.first_block[index]} * kBlock + threadIdx.x;
  const int64_t threads = int64_t{task.first_block[index + 1] - task.first_block[index]} * kBlock;
  if (!copy.comes_in_vectors) {
    for (int64_t i = first; i < copy.count; i += threads) copy.copy_element(static_cast<uint32_t>(i));
    return;
  }
  const Vectors<float> source(copy.source, copy.source_dtype);
  const Vectors<float> result(copy.result, copy.result_dtype);
  for (int64_t i = first; i * kVector < copy.count; i += threads)
    result.store(Stretch::of(i, copy.count), source.load(Stretch::of(i, copy.count)));
}

Loop loop_of_copy(const Array* source, const Array& result) {
  return {result.shape,
          result.order(),
          {source != nullptr ? source->strides_for(result.shape) : result.strides, result.strides}};
}

SmallCopy small_copy(const Array* source, const Array& result) {
  const Loop loop = loop_of_copy(source, result);
  const DType source_dtype = source != nullptr ? source->dtype : DType::f32;
  SmallCopy copy{source != nullptr ? source->data() : nullptr,
                 result.data(),
                 {},
                 static_cast<uint32_t>(loop.count()),
                 source_dtype,
                 result.dtype,
                 loop.depth() == 1 && loop.strides(0)[0] == 1 && loop.strides(0)[1] == 1 &&
                     widened(source_dtype) == DType::f32 && widened(result.dtype) == DType::f32 &&
                     is_fast_path_enabled(FastPath::wide_loads)};
  for (size_t i = 0; i < loop.depth(); ++i) {
    copy.levels.at(i) = {Divisor(loop.size(i)), static_cast<uint32_t>(loop.size(i)),
                         static_cast<uint32_t>(loop.strides(i)[0]), static_cast<uint32_t>(loop.strides(i)[1])};
  }
  return copy;
}

}  // namespace

bool CopyBatch::admits(const Array* source, const Array& result) {
  constexpr int64_t kLargestUntiled = int64_t{1} << 18;
  const Loop loop = loop_of_copy(source, result);
  const auto is_short = [](const Array* array) { return array == nullptr || Extent(*array).bytes() < Divisor::kLimit; };
  return loop.count() > 0 && loop.depth() <= kMaxCopyDepth && is_short(source) && is_short(&result) &&
         (transposed_level(loop, kShortestTiledSide) == 0 || loop.count() <= kLargestUntiled);
}

void run(const CopyBatch& /*batch*/, const Operands& operands, Workspace& /*workspace*/) {
  count(FastPath::batched_copies);
  CopyBatchArguments task{};
  const size_t copies = operands.outputs.size();
  for (size_t i = 0; i < copies; ++i) {
    const SmallCopy& copy = task.copies.at(i) = small_copy(operands.inputs[i], *operands.outputs[i]);
    const int64_t blocks = ceil_div(copy.count, int64_t{kBlock} * (copy.comes_in_vectors ? kVector : 1));
    task.first_block.at(i + 1) =
        task.first_block.at(i) + static_cast<unsigned>(std::min(blocks, context().max_blocks()));
  }
  launch("copy_batch", copy_batch, {task.first_block.at(copies)}, task);
}

}  // namespace ebb::detail::cuda
