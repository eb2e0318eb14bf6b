#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/primitives/dequantized_product.hpp>
#include <ebb/tensor/primitives/quantized_blocks.hpp>

namespace ebb::detail::cuda {
namespace {

struct DequantizeArguments {
  const uint8_t* blocks;
  Elements result;
  int64_t count, columns, row_stride, block_size;
};

EBB_KERNEL dequantize_blocks(const __grid_constant__ DequantizeArguments task) {
  for_each_position(task.count, [&](int64_t position) {
    const int64_t column = position % task.columns;
    const uint8_t* block =
        task.blocks + position / task.columns * task.row_stride + column / kBlockValues * task.block_size;
    const int value = value_in_block(block, task.block_size == block_bytes(4), column % kBlockValues);
    task.result.store(position, scale_of_block(block) * static_cast<float>(value));
  });
}

}  // namespace

void run(const Dequantize& /*dequantize*/, const Operands& operands, Workspace& /*workspace*/) {
  const Array& blocks = operands[Dequantize::blocks];
  const Array& result = operands[Dequantize::result];
  if (result.numel() == 0) return;
  launch("dequantize_blocks", dequantize_blocks, grid_for(result.numel()),
         DequantizeArguments{blocks.as<uint8_t>(), Elements::of(&result), result.numel(), result.shape[1],
                             blocks.strides[0], blocks.shape[2]});
}

void run(const QuantizedLinear& linear, const Operands& operands, Workspace& workspace) {
  constexpr int64_t kPartSize = int64_t{1} << 23;
  multiply_dequantized(linear, operands, workspace, run, run, kPartSize);
}

}  // namespace ebb::detail::cuda
