// The real cuDNN checks descriptors without a GPU.

#include <ebb/ebb.hpp>
#include <ebb/nn/detail/window.hpp>
#include <ebb/tensor/cuda/conv_descriptors.hpp>
#include <ebb/tensor/ops/operations.hpp>

#include "support/expect.hpp"
#include "support/layouts.hpp"

namespace ebb::test {
namespace {

using detail::cuda::ConvDescriptors;

Shape cudnns_output_shape(const ConvDescriptors& descriptors) {
  std::array<int, 4> sizes{};
  EXPECT_EQ(cudnnGetConvolutionNdForwardOutputDim(descriptors.convolution(), descriptors.input(), descriptors.weight(),
                                                  4, sizes.data()),
            CUDNN_STATUS_SUCCESS);
  return {sizes[0], sizes[1], sizes[2], sizes[3]};
}

Strides cudnns_strides(cudnnTensorDescriptor_t images) {
  cudnnDataType_t type{};
  int rank = 0;
  std::array<int, 4> sizes{};
  std::array<int, 4> strides{};
  EXPECT_EQ(cudnnGetTensorNdDescriptor(images, 4, &type, &rank, sizes.data(), strides.data()), CUDNN_STATUS_SUCCESS);
  return {strides[0], strides[1], strides[2], strides[3]};
}

TEST(Descriptors, CudnnAgreesOnEveryShapeAndLayout) {
  Dice dice(1);
  const auto any_size = [&](int64_t low, int64_t high) {
    return Size2d(dice.between(low, high), dice.between(low, high));
  };
  for (int trial = 0; trial < 200; ++trial) {
    const nn::Conv2dFuncOptions options{any_size(1, 4), any_size(0, 4), any_size(1, 3), dice.between(1, 3)};
    const Shape weight{options.groups * dice.between(1, 4), dice.between(1, 4), dice.between(1, 3), dice.between(1, 3)};
    const Shape input{dice.between(1, 3), options.groups * weight[1], dice.between(7, 12), dice.between(7, 12)};
    const Tensor output = nn::conv2d(zeros(input), zeros(weight), {}, options);
    const detail::Window window = detail::window_of({weight[2], weight[3]}, options);
    const DType dtype = std::array{DType::f16, DType::bf16, DType::f32, DType::f64}.at(trial % 4);
    const bool is_channels_last = dice.coin();

    const ConvDescriptors descriptors({detail::ConvPass::forward, window, options.groups},
                                      {input, weight, output.shape()}, dtype,
                                      is_channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW);
    EXPECT_EQ(cudnns_output_shape(descriptors), output.shape());
    EXPECT_EQ(cudnns_strides(descriptors.output()),
              is_channels_last ? output.strides() : detail::contiguous_strides(output.shape()));
  }
}

TEST(Descriptors, CudnnsRefusalNamesTheCall) {
  const Shape one{1, 1, 1, 1};
  const auto no_stride = detail::Window::of({1, 1}, {0, 0}, {0, 0}, {1, 1});
  EXPECT_REFUSED(
      ConvDescriptors({detail::ConvPass::forward, no_stride, 1}, {one, one, one}, DType::f32, CUDNN_TENSOR_NHWC),
      "cudnnSetConvolution2dDescriptor: CUDNN_STATUS_BAD_PARAM");
}

}  // namespace
}  // namespace ebb::test
