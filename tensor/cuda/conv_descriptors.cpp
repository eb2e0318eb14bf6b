#include <ebb/tensor/cuda/conv_descriptors.hpp>
#include <ebb/tensor/cuda/library_status.hpp>

namespace ebb::detail::cuda {
namespace {

template <class T>
std::unique_ptr<T, cudnnStatus_t (*)(T*)> make(cudnnStatus_t (*create)(T**), cudnnStatus_t (*destroy)(T*),
                                               std::string_view call) {
  T* descriptor = nullptr;
  check_status(create(&descriptor), call);
  return {descriptor, destroy};
}

cudnnDataType_t data_type(DType dtype) {
  switch (dtype) {
    case DType::f16: return CUDNN_DATA_HALF;
    case DType::bf16: return CUDNN_DATA_BFLOAT16;
    case DType::f32: return CUDNN_DATA_FLOAT;
    default: return CUDNN_DATA_DOUBLE;
  }
}

int narrow(int64_t size) { return static_cast<int>(size); }

void describe_images(cudnnTensorDescriptor_t images, cudnnTensorFormat_t format, DType dtype, const Shape& shape) {
  EBB_CUDA_CALL(cudnnSetTensor4dDescriptor, images, format, data_type(dtype), narrow(shape[0]), narrow(shape[1]),
                narrow(shape[2]), narrow(shape[3]));
}

}  // namespace

ConvDescriptors::ConvDescriptors(const Conv& conv, const ConvRoles<Shape>& shapes, DType dtype,
                                 cudnnTensorFormat_t format)
    : input_(make(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor, "cudnnCreateTensorDescriptor")),
      weight_(make(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor, "cudnnCreateFilterDescriptor")),
      output_(make(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor, "cudnnCreateTensorDescriptor")),
      convolution_(make(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor,
                        "cudnnCreateConvolutionDescriptor")) {
  describe_images(input(), format, dtype, shapes.input);
  describe_images(output(), format, dtype, shapes.output);
  const Shape& filter = shapes.weight;
  EBB_CUDA_CALL(cudnnSetFilter4dDescriptor, weight(), data_type(dtype), format, narrow(filter[0]), narrow(filter[1]),
                narrow(filter[2]), narrow(filter[3]));
  const auto& [size, stride, padding, dilation] = conv.window.planar();
  EBB_CUDA_CALL(cudnnSetConvolution2dDescriptor, convolution(), narrow(padding.height), narrow(padding.width),
                narrow(stride.height), narrow(stride.width), narrow(dilation.height), narrow(dilation.width),
                CUDNN_CROSS_CORRELATION, dtype == DType::f64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT);
  EBB_CUDA_CALL(cudnnSetConvolutionGroupCount, convolution(), narrow(conv.groups));
}

}  // namespace ebb::detail::cuda
