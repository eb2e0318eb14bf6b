#pragma once

#include <cudnn.h>

#include <ebb/tensor/cuda/conv_roles.hpp>
#include <memory>

namespace ebb::detail::cuda {

/// A convolution as cuDNN describes it. Making one needs no GPU. All sizes must fit in an int.
class ConvDescriptors {
 public:
  ConvDescriptors(const Conv& conv, const ConvRoles<Shape>& shapes, DType dtype, cudnnTensorFormat_t format);

  cudnnTensorDescriptor_t input() const { return input_.get(); }
  cudnnFilterDescriptor_t weight() const { return weight_.get(); }
  cudnnTensorDescriptor_t output() const { return output_.get(); }
  cudnnConvolutionDescriptor_t convolution() const { return convolution_.get(); }

 private:
  template <class T>
  using Owned = std::unique_ptr<T, cudnnStatus_t (*)(T*)>;

  Owned<cudnnTensorStruct> input_;
  Owned<cudnnFilterStruct> weight_;
  Owned<cudnnTensorStruct> output_;
  Owned<cudnnConvolutionStruct> convolution_;
};

}  // namespace ebb::detail::cuda
