#pragma once

#include <ebb/tensor/cuda/gemm_plan.hpp>

namespace ebb::detail::cuda {

/// Well under 65,535, the limit of a grid's last dimension, which a kernel of cuBLAS may use for the batch.
inline constexpr int64_t kMaxBatch = 32'768;

/// Queues the cuBLAS calls of a plan, for a floating-point dtype.
void multiply(const GemmPlan& plan, DType dtype, double alpha, double beta, bool allows_tf32);

}  // namespace ebb::detail::cuda
