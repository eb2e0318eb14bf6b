#include <ebb/tensor/cuda/dnn/graphs.hpp>

namespace ebb::detail::cuda::dnn {
namespace {

/// cuDNN names the attributes of each pass anew.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t input, weight, output, convolution, alpha, beta;
};

PassNames names_of(ConvPass pass) {
  if (pass == ConvPass::forward) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  }
  if (pass == ConvPass::input_grad) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
}

/// cuDNN takes the number of groups from the channels of the input and the weight.
Descriptor describe_window(const Window& window, cudnnDataType_t math) {
  Descriptor convolution(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  convolution.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, math)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, window.rank);
  for (const auto& [name, setting] : {std::pair(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, &Window::Axis::padding),
                                      {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, &Window::Axis::padding},
                                      {CUDNN_ATTR_CONVOLUTION_DILATIONS, &Window::Axis::dilation},
                                      {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, &Window::Axis::stride}}) {
    const IntList values = window.all(setting);
    convolution.set(name, std::span(values.begin(), values.end()));
  }
  return convolution.finalize();
}

}  // namespace

OperationGraph convolution_graph(const Conv& conv, const ConvRoles<Array>& arrays, ConvTail tail) {
  const auto& [input, weight, output] = arrays;
  const cudnnDataType_t math = input.dtype == DType::f64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
  const PassNames names = names_of(conv.pass);
  OperationGraph graph(math);
  Value y = graph.result(output.shape, output.strides);
  graph.add(names.operation,
            {{names.input, graph.operand(0, input)}, {names.weight, graph.operand(1, weight)}, {names.output, y}},
            [=, window = conv.window](Descriptor& operation) {
              operation.set(names.convolution, describe_window(window, math));
              if (math == CUDNN_DATA_DOUBLE) {
                operation.set(names.alpha, CUDNN_TYPE_DOUBLE, 1.0).set(names.beta, CUDNN_TYPE_DOUBLE, 0.0);
              } else {
                operation.set(names.alpha, CUDNN_TYPE_FLOAT, 1.F).set(names.beta, CUDNN_TYPE_FLOAT, 0.F);
              }
            });
  if (tail != ConvTail::none) {
    const Shape channels{1, output.shape[1], 1, 1};
    const Array bias{{}, output.dtype, channels, dense_strides(channels, image_order())};
    y = graph.pointwise(CUDNN_POINTWISE_ADD, {y, graph.operand(3, bias)});
  }
  if (tail == ConvTail::bias_relu) y = graph.pointwise(CUDNN_POINTWISE_RELU_FWD, {y});
  graph.store(y, 2, output);
  return graph;
}

}  // namespace ebb::detail::cuda::dnn
