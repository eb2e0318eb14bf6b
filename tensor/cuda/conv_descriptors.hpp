#pragma once

#include <cudnn.h>

#include <ebb/tensor/detail/primitives.hpp>
#include <memory>

namespace ebb::detail::cuda {

/// The three tensors of a convolution, whichever of them a pass writes.
template <class T>
struct ConvRoles {
  T input, weight, output;

  T& written_by(ConvPass pass) {
    if (pass == ConvPass::forward) return output;
    return pass == ConvPass::input_grad ? input : weight;
  }
};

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
