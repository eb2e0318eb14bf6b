#pragma once

// How the GPU runs each primitive. All of these need a ContextLock and a result with elements, and only queue work.

#include <ebb/tensor/core/loop.hpp>
#include <ebb/tensor/cuda/conv_roles.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <span>

namespace ebb::detail::cuda {

// Ebb's own kernels, in kernels/.
void run(const Fill& primitive, const Operands& operands, Workspace& workspace);
void run(const Copy& copy, const Operands& operands, Workspace& workspace);
void run(const Random& random, const Operands& operands, Workspace& workspace);
void run(const Map& map, const Operands& operands, Workspace& workspace);
void run(const Chain& chain, const Operands& operands, Workspace& workspace);
void run(const Reduce& reduce, const Operands& operands, Workspace& workspace);
void run(const Softmax& softmax, const Operands& operands, Workspace& workspace);
void run(const CrossEntropy& loss, const Operands& operands, Workspace& workspace);
void run(const MeanCrossEntropy& loss, const Operands& operands, Workspace& workspace);
void run(const MeanCrossEntropyGrad& grad, const Operands& operands, Workspace& workspace);
void run(const Gather& gather, const Operands& operands, Workspace& workspace);
void run(const Scatter& scatter, const Operands& operands, Workspace& workspace);
void run(const Scan& scan, const Operands& operands, Workspace& workspace);
void run(const GatherSum& sum, const Operands& operands, Workspace& workspace);
void run(const Sort& sort, const Operands& operands, Workspace& workspace);
void run(const Norm& norm, const Operands& operands, Workspace& workspace);
void run(const NormGrad& grad, const Operands& operands, Workspace& workspace);
void run(const RunningStatistics& update, const Operands& operands, Workspace& workspace);
void run(const Recurrent& recurrent, const Operands& operands, Workspace& workspace);
void run(const RecurrentGrad& grad, const Operands& operands, Workspace& workspace);
void run(const Attention& attention, const Operands& operands, Workspace& workspace);
void run(const AttentionGrad& grad, const Operands& operands, Workspace& workspace);
void run(const MaxPool& pool, const Operands& operands, Workspace& workspace);
/// Its parameters may be empty.
void run(const OptimizerStep& step, const Operands& operands, Workspace& workspace);

// cuBLAS and cuDNN.
void run(const Gemm& gemm, const Operands& operands, Workspace& workspace);
void run(const Linalg& linalg, const Operands& operands, Workspace& workspace);
void run(const Dequantize& dequantize, const Operands& operands, Workspace& workspace);
void run(const QuantizedLinear& linear, const Operands& operands, Workspace& workspace);
void run(const Conv& conv, const Operands& operands, Workspace& workspace);
void run(const FlashAttention& flash, const Operands& operands, Workspace& workspace);
void run(const FlashAttentionGrad& grad, const Operands& operands, Workspace& workspace);

/// Whether the kernel of Attention can hold such heads, and whether cuDNN has plans for a FlashAttention.
bool fits_attention_tiles(const Array& keys, const Array& values);
bool has_flash_plans(const FlashAttention& flash, ArrayList inputs);

// Each of these returns false, with nothing queued, if it leaves the work to the plain way.
bool add_up_vectors(const Reduce& reduce, const Array& source, const Array& result, Workspace& workspace);
bool recur_persistently(const Recurrent& recurrent, const Operands& operands, Workspace& workspace);
bool recur_persistently(const RecurrentGrad& grad, const Operands& operands, Workspace& workspace);
/// The loop is over the source and the destination.
bool transpose_in_tiles(const Array& source, const Array& destination, const Loop& loop);
inline constexpr int64_t kShortestTiledSide = 16;

/// What Fill and Copy do. These also take an empty destination.
void fill(Scalar value, const Array& destination);
void copy(const Array& source, const Array& destination);

/// Between two matrices of f32 or halves, with contiguous rows. What the source lacks becomes 0, and what the result
/// lacks is left out.
void copy_with_padding(const Array& source, const Array& result);

/// A dense copy in the workspace, broadcast to `shape`.
inline Array dense_copy(const Array& source, const Shape& shape, const Dims& order, Workspace& workspace) {
  const Array result = reserve_array(workspace, source.dtype, shape, order);
  copy(source, result);
  return result;
}

/// result = alpha a b + beta result, where beta 0 reads no result. cuBLAS has no such product of integers.
void multiply_integers(const Array& a, const Array& b, const Array& result, int64_t alpha, int64_t beta);

/// The address of each matrix of a batch, as an array on the device.
std::byte** list_matrices(const Array& matrices, Workspace& workspace);

/// What ReduceOp::asum does.
void sum_magnitudes(const Array& vector, const Array& result, Workspace& workspace);

/// One pass of a Conv without its bias and without cuDNN.
void convolve_directly(const Conv& conv, const ConvRoles<Array>& arrays);

}  // namespace ebb::detail::cuda
