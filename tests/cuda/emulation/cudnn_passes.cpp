// cuDNN's three passes. Their heuristics are as unhelpful as the documentation allows: they put first the algorithms
// that are unsupported, inexact or not deterministic, and suggest TF32.

#include <algorithm>
#include <span>
#include <vector>

#include "cuda/emulation/convolution.hpp"
#include "cuda/emulation/numbers.hpp"

using namespace ebb;
using namespace ebb::emulation;

namespace {

CudnnGap gap = CudnnGap::none;

enum class Nature : uint8_t { unsupported, inexact, unordered, exact };

struct Algorithm {
  int id;
  Nature nature;
};

std::vector<Algorithm> algorithms_for(Role written) {
  using enum Nature;
  if (written == kOutput) {
    return {{CUDNN_CONVOLUTION_FWD_ALGO_GEMM, unsupported},
            {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED, inexact},
            {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, exact},
            {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, exact}};
  }
  if (written == kInput) {
    return {{CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, inexact},
            {CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, unordered},
            {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, exact}};
  }
  return {{CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3, unsupported},
          {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT, inexact},
          {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, unordered},
          {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, exact}};
}

Nature nature_of(const Convolution& conv, int id, bool is_running) {
  const bool is_channels_last = conv.tensors[kInput].format == CUDNN_TENSOR_NHWC;
  const bool is_in_gap =
      gap == CudnnGap::channels_last_in_search || (gap == CudnnGap::channels_last_when_run && is_running);
  if (gap == CudnnGap::everywhere || (is_channels_last && is_in_gap)) return Nature::unsupported;
  for (const Algorithm& algorithm : algorithms_for(conv.written)) {
    if (algorithm.id == id) return algorithm.nature;
  }
  return Nature::unsupported;
}

/// It depends on the math type, as the real one does.
size_t workspace_for(const Convolution& conv, int id) {
  return size_t{1000} * static_cast<size_t>(id) * (1 + static_cast<size_t>(conv.settings.math));
}

template <class Result>
cudnnStatus_t search(cudnnHandle_t handle, const Convolution& conv, int requested, int* count, Result* results) {
  require_current(handle->gpu);
  if (const cudnnStatus_t status = conv.validate(); status != CUDNN_STATUS_SUCCESS) return status;
  if (gap == CudnnGap::installation) return CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
  *count = 0;
  for (const auto [id, nature] : algorithms_for(conv.written)) {
    if (*count == requested) break;
    const bool is_supported = nature_of(conv, id, false) != Nature::unsupported;
    results[(*count)++] = {.algo = static_cast<decltype(Result::algo)>(id),
                           .status = is_supported ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED,
                           .time = -1,
                           .memory = 0,
                           .determinism = nature == Nature::unordered ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC,
                           .mathType = CUDNN_DEFAULT_MATH,
                           .reserved = {}};
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t measure(const Convolution& conv, int id, size_t* bytes) {
  if (nature_of(conv, id, false) == Nature::unsupported) return CUDNN_STATUS_NOT_SUPPORTED;
  *bytes = workspace_for(conv, id);
  return conv.validate();
}

cudnnStatus_t queue(cudnnHandle_t handle, const Convolution& conv, int id, const std::array<const void*, 3>& data,
                    const void* alpha, const void* beta, std::span<std::byte> workspace) {
  require_current(handle->gpu);
  if (const cudnnStatus_t status = conv.validate(); status != CUDNN_STATUS_SUCCESS) return status;
  const Nature nature = nature_of(conv, id, true);
  if (nature == Nature::unsupported) return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
  require(nature != Nature::inexact, "a convolution sums its products directly");
  if (workspace.size() < workspace_for(conv, id)) return CUDNN_STATUS_BAD_PARAM;
  if (!workspace.empty()) require_device(workspace.data(), static_cast<int64_t>(workspace.size()));
  const DType dtype = conv.tensors[kInput].dtype;
  for (size_t role = 0; role < data.size(); ++role) {
    require(reinterpret_cast<uintptr_t>(data[role]) % 16 == 0, "cuDNN's tensors are aligned to 16 bytes");
    require_device(data[role], conv.tensors[role].count() * element_size(dtype));
  }
  require(!is_device(alpha) && !is_device(beta), "cuDNN's alpha and beta are on the host");
  enqueue(handle->stream, [=, scale = host_scalar(alpha, dtype), keep = host_scalar(beta, dtype)] {
    std::ranges::fill(workspace, std::byte{0xff});
    conv.compute(data, scale, keep, nature == Nature::exact);
  });
  return CUDNN_STATUS_SUCCESS;
}

std::span<std::byte> bytes_at(void* data, size_t size) { return {static_cast<std::byte*>(data), size}; }

}  // namespace

void ebb::emulation::set_cudnn_gap(CudnnGap where) { gap = where; }

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc,
                                                     cudnnFilterDescriptor_t filterDesc,
                                                     cudnnConvolutionDescriptor_t convDesc,
                                                     cudnnTensorDescriptor_t destDesc, int requestedAlgoCount,
                                                     int* returnedAlgoCount,
                                                     cudnnConvolutionFwdAlgoPerf_t* perfResults) {
  EBB_EMULATED_DNN_CALL;
  return search(handle, {kOutput, {*srcDesc, *filterDesc, *destDesc}, *convDesc}, requestedAlgoCount, returnedAlgoCount,
                perfResults);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnnHandle_t handle, cudnnFilterDescriptor_t filterDesc,
                                                          cudnnTensorDescriptor_t diffDesc,
                                                          cudnnConvolutionDescriptor_t convDesc,
                                                          cudnnTensorDescriptor_t gradDesc, int requestedAlgoCount,
                                                          int* returnedAlgoCount,
                                                          cudnnConvolutionBwdDataAlgoPerf_t* perfResults) {
  EBB_EMULATED_DNN_CALL;
  return search(handle, {kInput, {*gradDesc, *filterDesc, *diffDesc}, *convDesc}, requestedAlgoCount, returnedAlgoCount,
                perfResults);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(cudnnHandle_t handle, cudnnTensorDescriptor_t srcDesc,
                                                            cudnnTensorDescriptor_t diffDesc,
                                                            cudnnConvolutionDescriptor_t convDesc,
                                                            cudnnFilterDescriptor_t gradDesc, int requestedAlgoCount,
                                                            int* returnedAlgoCount,
                                                            cudnnConvolutionBwdFilterAlgoPerf_t* perfResults) {
  EBB_EMULATED_DNN_CALL;
  return search(handle, {kWeight, {*srcDesc, *gradDesc, *diffDesc}, *convDesc}, requestedAlgoCount, returnedAlgoCount,
                perfResults);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t xDesc,
                                                      cudnnFilterDescriptor_t wDesc,
                                                      cudnnConvolutionDescriptor_t convDesc,
                                                      cudnnTensorDescriptor_t yDesc, cudnnConvolutionFwdAlgo_t algo,
                                                      size_t* sizeInBytes) {
  EBB_EMULATED_DNN_CALL;
  return measure({kOutput, {*xDesc, *wDesc, *yDesc}, *convDesc}, algo, sizeInBytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t /*handle*/, cudnnFilterDescriptor_t wDesc,
                                                           cudnnTensorDescriptor_t dyDesc,
                                                           cudnnConvolutionDescriptor_t convDesc,
                                                           cudnnTensorDescriptor_t dxDesc,
                                                           cudnnConvolutionBwdDataAlgo_t algo, size_t* sizeInBytes) {
  EBB_EMULATED_DNN_CALL;
  return measure({kInput, {*dxDesc, *wDesc, *dyDesc}, *convDesc}, algo, sizeInBytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t xDesc,
                                                             cudnnTensorDescriptor_t dyDesc,
                                                             cudnnConvolutionDescriptor_t convDesc,
                                                             cudnnFilterDescriptor_t gradDesc,
                                                             cudnnConvolutionBwdFilterAlgo_t algo,
                                                             size_t* sizeInBytes) {
  EBB_EMULATED_DNN_CALL;
  return measure({kWeight, {*xDesc, *gradDesc, *dyDesc}, *convDesc}, algo, sizeInBytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t xDesc,
                                      const void* x, cudnnFilterDescriptor_t wDesc, const void* w,
                                      cudnnConvolutionDescriptor_t convDesc, cudnnConvolutionFwdAlgo_t algo,
                                      void* workSpace, size_t workSpaceSizeInBytes, const void* beta,
                                      cudnnTensorDescriptor_t yDesc, void* y) {
  EBB_EMULATED_DNN_CALL;
  return queue(handle, {kOutput, {*xDesc, *wDesc, *yDesc}, *convDesc}, algo, {x, w, y}, alpha, beta,
               bytes_at(workSpace, workSpaceSizeInBytes));
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, cudnnFilterDescriptor_t wDesc,
                                           const void* w, cudnnTensorDescriptor_t dyDesc, const void* dy,
                                           cudnnConvolutionDescriptor_t convDesc, cudnnConvolutionBwdDataAlgo_t algo,
                                           void* workSpace, size_t workSpaceSizeInBytes, const void* beta,
                                           cudnnTensorDescriptor_t dxDesc, void* dx) {
  EBB_EMULATED_DNN_CALL;
  return queue(handle, {kInput, {*dxDesc, *wDesc, *dyDesc}, *convDesc}, algo, {dx, w, dy}, alpha, beta,
               bytes_at(workSpace, workSpaceSizeInBytes));
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t xDesc,
                                             const void* x, cudnnTensorDescriptor_t dyDesc, const void* dy,
                                             cudnnConvolutionDescriptor_t convDesc,
                                             cudnnConvolutionBwdFilterAlgo_t algo, void* workSpace,
                                             size_t workSpaceSizeInBytes, const void* beta,
                                             cudnnFilterDescriptor_t dwDesc, void* dw) {
  EBB_EMULATED_DNN_CALL;
  return queue(handle, {kWeight, {*xDesc, *dwDesc, *dyDesc}, *convDesc}, algo, {x, dw, dy}, alpha, beta,
               bytes_at(workSpace, workSpaceSizeInBytes));
}
