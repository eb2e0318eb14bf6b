#pragma once

#include <cudnn.h>

#include <array>
#include <cstdint>
#include <ebb/tensor/dtype.hpp>

#include "cuda/emulation/machine.hpp"

namespace ebb::emulation {

/// Images or a filter.
struct Dense4d {
  int64_t count() const { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }
  int64_t index(int64_t n, int64_t c, int64_t y, int64_t x) const {
    if (format == CUDNN_TENSOR_NHWC) return ((n * sizes[2] + y) * sizes[3] + x) * sizes[1] + c;
    return ((n * sizes[1] + c) * sizes[2] + y) * sizes[3] + x;
  }

  std::array<int64_t, 4> sizes{};
  cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW;
  DType dtype = DType::f32;
};

}  // namespace ebb::emulation

struct cudnnContext {
  int gpu = ebb::emulation::current_gpu();
  cudaStream_t stream = nullptr;
};

struct cudnnTensorStruct : ebb::emulation::Dense4d {};
struct cudnnFilterStruct : ebb::emulation::Dense4d {};

struct cudnnConvolutionStruct {
  std::array<int64_t, 2> padding{}, stride{}, dilation{};
  cudnnConvolutionMode_t mode = CUDNN_CONVOLUTION;
  cudnnDataType_t compute_type = CUDNN_DATA_FLOAT;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
  int64_t groups = 1;
};

#define EBB_EMULATED_DNN_CALL EBB_EMULATED_CALL(CUDNN_STATUS_INTERNAL_ERROR)
