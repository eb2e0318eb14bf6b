#pragma once

#include <cublas_v2.h>

#include <ebb/tensor/primitives/gemm_plan.hpp>

namespace ebb::detail::cuda {

/// Well under 65,535, the limit of a grid's last dimension, which a kernel of cuBLAS may use for the batch.
inline constexpr int64_t kMaxBatch = 32'768;

inline cublasOperation_t operation(const BlasMatrix& matrix) {
  return matrix.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

inline cudaDataType data_type(DType dtype) {
  switch (dtype) {
    case DType::f16: return CUDA_R_16F;
    case DType::bf16: return CUDA_R_16BF;
    case DType::f32: return CUDA_R_32F;
    default: return CUDA_R_64F;
  }
}

inline cublasComputeType_t compute_type(DType dtype, bool allows_tf32) {
  if (dtype == DType::f64) return CUBLAS_COMPUTE_64F;
  return dtype == DType::f32 && allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

/// Every call sets the mode that it needs, since the handle keeps the last. In host mode, the scalars that go in are
/// the host's. In device mode, the one that comes out needs no waiting.
cublasHandle_t blas_handle(cublasPointerMode_t mode = CUBLAS_POINTER_MODE_HOST);

/// Queues the cuBLAS calls of a plan, for a floating-point dtype.
void multiply(const GemmPlan& plan, DType dtype, double alpha, double beta, bool allows_tf32);

}  // namespace ebb::detail::cuda
