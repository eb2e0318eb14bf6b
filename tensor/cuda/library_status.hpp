#pragma once

// Extends EBB_CUDA_CALL to cuBLAS and cuDNN, whose headers are too heavy for the kernels.

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cudnn_graph.h>

#include <ebb/tensor/cuda/status.hpp>

namespace ebb::detail::cuda {

void check_status(cublasStatus_t status, std::string_view call);
void check_status(cudnnStatus_t status, std::string_view call);

}  // namespace ebb::detail::cuda
