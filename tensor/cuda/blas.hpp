#pragma once

#include <ebb/tensor/cuda/gemm_plan.hpp>

namespace ebb::detail::cuda {

/// Queues the cuBLAS calls of a plan, for a floating-point dtype.
void multiply(const GemmPlan& plan, DType dtype, double alpha, double beta);

}  // namespace ebb::detail::cuda
