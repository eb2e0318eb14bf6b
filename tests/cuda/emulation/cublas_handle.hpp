#pragma once

#include <cublas_v2.h>

#include "cuda/emulation/machine.hpp"

struct cublasContext {
  int gpu = ebb::emulation::current_gpu();
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
  cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

#define EBB_EMULATED_BLAS_CALL EBB_EMULATED_CALL(CUBLAS_STATUS_INTERNAL_ERROR)
