#include "cuda/emulation/cudnn_descriptors.hpp"

#include <algorithm>

using namespace ebb;
using namespace ebb::emulation;

namespace {

template <class T>
cudnnStatus_t create(T** object) {
  *object = new T;
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t destroy(T* object) {
  delete object;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t describe(Dense4d& target, cudnnTensorFormat_t format, cudnnDataType_t type,
                       std::array<int64_t, 4> sizes) {
  const std::map<cudnnDataType_t, DType> dtypes{{CUDNN_DATA_HALF, DType::f16},
                                                {CUDNN_DATA_BFLOAT16, DType::bf16},
                                                {CUDNN_DATA_FLOAT, DType::f32},
                                                {CUDNN_DATA_DOUBLE, DType::f64}};
  if (std::ranges::min(sizes) <= 0 || !dtypes.contains(type)) return CUDNN_STATUS_BAD_PARAM;
  target = {sizes, format, dtypes.at(type)};
  return target.count() > INT32_MAX ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t status) {
  return status == CUDNN_STATUS_BAD_PARAM ? "CUDNN_STATUS_BAD_PARAM" : "an emulated cudnnStatus_t";
}

void cudnnGetLastErrorString(char* message, size_t /*max_size*/) { *message = 0; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  EBB_EMULATED_DNN_CALL;
  return create(handle);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
  EBB_EMULATED_DNN_CALL;
  handle->stream = streamId;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensorDesc) {
  EBB_EMULATED_DNN_CALL;
  return create(tensorDesc);
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filterDesc) {
  EBB_EMULATED_DNN_CALL;
  return create(filterDesc);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* convDesc) {
  EBB_EMULATED_DNN_CALL;
  return create(convDesc);
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensorDesc) { return destroy(tensorDesc); }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filterDesc) { return destroy(filterDesc); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t convDesc) { return destroy(convDesc); }

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensorDesc, cudnnTensorFormat_t format,
                                         cudnnDataType_t dataType, int n, int c, int h, int w) {
  EBB_EMULATED_DNN_CALL;
  return describe(*tensorDesc, format, dataType, {n, c, h, w});
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filterDesc, cudnnDataType_t dataType,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  EBB_EMULATED_DNN_CALL;
  return describe(*filterDesc, format, dataType, {k, c, h, w});
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convDesc, int pad_h, int pad_w, int u, int v,
                                              int dilation_h, int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t computeType) {
  EBB_EMULATED_DNN_CALL;
  if (std::min(pad_h, pad_w) < 0 || std::min({u, v, dilation_h, dilation_w}) <= 0) return CUDNN_STATUS_BAD_PARAM;
  *convDesc = {{pad_h, pad_w}, {u, v}, {dilation_h, dilation_w}, mode, computeType};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convDesc, int groupCount) {
  EBB_EMULATED_DNN_CALL;
  if (groupCount <= 0) return CUDNN_STATUS_BAD_PARAM;
  convDesc->groups = groupCount;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convDesc, cudnnMathType_t mathType) {
  EBB_EMULATED_DNN_CALL;
  convDesc->math = mathType;
  return CUDNN_STATUS_SUCCESS;
}
