#include <ebb/tensor/cuda/dnn/operation_graph.hpp>
#include <limits>

namespace ebb::detail::cuda::dnn {
namespace {

// The setting for NaN is deprecated, but nothing has taken its place, and its default drops them.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
void describe_relu(Descriptor& pointwise) {
  pointwise.set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE, std::numeric_limits<double>::infinity())
      .set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN);
}
#pragma GCC diagnostic pop

}  // namespace

cudnnDataType_t type_of(DType dtype) {
  switch (dtype) {
    case DType::i32: return CUDNN_DATA_INT32;
    case DType::i64: return CUDNN_DATA_INT64;
    case DType::f16: return CUDNN_DATA_HALF;
    case DType::bf16: return CUDNN_DATA_BFLOAT16;
    case DType::f32: return CUDNN_DATA_FLOAT;
    default: return CUDNN_DATA_DOUBLE;
  }
}

Value OperationGraph::result(const Shape& shape, const Strides& strides) {
  tensors_.push_back({math_, shape, strides});
  return {std::ssize(tensors_)};
}

Value OperationGraph::operand(size_t place, const Array& array) {
  const Value value = result({}, {});
  store(value, place, array);
  return value;
}

Value OperationGraph::constant(float value) {
  const Value own = retyped(result({1, 1, 1, 1}, {1, 1, 1, 1}), CUDNN_DATA_FLOAT);
  (*this)[own].binding = {Binding::Kind::constant, 0, value};
  return own;
}

Value OperationGraph::host_number(size_t place) {
  const Value own = constant(0);
  (*this)[own].binding = {Binding::Kind::host_number, static_cast<int64_t>(place)};
  return own;
}

void OperationGraph::store(Value value, size_t place, const Array& array) {
  (*this)[value] = {
      type_of(array.dtype), array.shape, array.strides, {Binding::Kind::operand, static_cast<int64_t>(place)}};
}

void OperationGraph::spill(Value value) {
  Tensor& tensor = (*this)[retyped(value, CUDNN_DATA_FLOAT)];
  tensor.binding = {Binding::Kind::scratch, scratch_bytes_};
  scratch_bytes_ += round_up(product(tensor.shape) * int64_t{sizeof(float)}, 256);
}

Value OperationGraph::retyped(Value value, cudnnDataType_t type) {
  (*this)[value].type = type;
  return value;
}

void OperationGraph::add(cudnnBackendDescriptorType_t type,
                         std::vector<std::pair<cudnnBackendAttributeName_t, Value>> tensors,
                         std::function<void(Descriptor&)> describe) {
  operations_.push_back({type, std::move(tensors), std::move(describe)});
}

Value OperationGraph::pointwise(cudnnPointwiseMode_t mode, std::vector<Value> arguments,
                                std::optional<cudnnDataType_t> math) {
  return retyped(add_pointwise(mode, std::move(arguments), math.value_or(math_), -1), math.value_or(math_));
}

Value OperationGraph::indices(Value like, int64_t axis, std::optional<cudnnDataType_t> math) {
  return retyped(add_pointwise(CUDNN_POINTWISE_GEN_INDEX, {like}, math.value_or(math_), axis), CUDNN_DATA_INT32);
}

Value OperationGraph::add_pointwise(cudnnPointwiseMode_t mode, std::vector<Value> arguments, cudnnDataType_t math,
                                    int64_t axis) {
  constexpr std::array kNames{CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                              CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  const Tensor first = (*this)[arguments[0]];
  const Value y = result(first.shape, dense_strides(first.shape, memory_order(first.shape, first.strides)));
  std::vector<std::pair<cudnnBackendAttributeName_t, Value>> tensors{{CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y}};
  for (size_t i = 0; i < arguments.size(); ++i) tensors.emplace_back(kNames.at(i), arguments[i]);
  add(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, tensors, [=](Descriptor& operation) {
    Descriptor own(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    own.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, math);
    if (axis >= 0) own.set(CUDNN_ATTR_POINTWISE_AXIS, axis);
    if (mode == CUDNN_POINTWISE_RELU_FWD) describe_relu(own);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, own.finalize());
  });
  return y;
}

Value OperationGraph::reduce(cudnnReduceTensorOp_t op, Value source, const Shape& shape) {
  const Value y = result(shape, contiguous_strides(shape));
  add(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR,
      {{CUDNN_ATTR_OPERATION_REDUCTION_XDESC, source}, {CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y}},
      [op, math = math_](Descriptor& operation) {
        operation.set(CUDNN_ATTR_OPERATION_REDUCTION_DESC,
                      Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                          .set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, op)
                          .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, math)
                          .finalize());
      });
  return y;
}

Value OperationGraph::transpose(Value source) {
  Tensor own = (*this)[source];
  std::swap(own.shape[-2], own.shape[-1]);
  std::swap(own.strides[-2], own.strides[-1]);
  const Value y = retyped(result(own.shape, own.strides), own.type);
  add(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR,
      {{CUDNN_ATTR_OPERATION_RESHAPE_XDESC, source}, {CUDNN_ATTR_OPERATION_RESHAPE_YDESC, y}});
  return y;
}

Value OperationGraph::matmul(Value a, Value b, const std::array<std::optional<Value>, 3>& lengths) {
  constexpr std::array kNames{CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC,
                              CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC,
                              CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC};
  Shape shape = (*this)[a].shape;
  shape[-1] = (*this)[b].shape[-1];
  const Value c = result(shape, contiguous_strides(shape));
  std::vector<std::pair<cudnnBackendAttributeName_t, Value>> tensors{{CUDNN_ATTR_OPERATION_MATMUL_ADESC, a},
                                                                     {CUDNN_ATTR_OPERATION_MATMUL_BDESC, b},
                                                                     {CUDNN_ATTR_OPERATION_MATMUL_CDESC, c}};
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (const std::optional<Value>& length = lengths[i]) tensors.emplace_back(kNames.at(i), *length);
  }
  add(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, tensors, [math = math_](Descriptor& operation) {
    operation.set(CUDNN_ATTR_OPERATION_MATMUL_DESC, Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                                                        .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, math)
                                                        .finalize());
  });
  return c;
}

Value OperationGraph::bernoulli(const Shape& shape, double probability, Value seed, Value offset) {
  const Value y = result(shape, contiguous_strides(shape));
  add(CUDNN_BACKEND_OPERATION_RNG_DESCRIPTOR,
      {{CUDNN_ATTR_OPERATION_RNG_YDESC, y},
       {CUDNN_ATTR_OPERATION_RNG_SEED, seed},
       {CUDNN_ATTR_OPERATION_RNG_OFFSET_DESC, offset}},
      [probability](Descriptor& operation) {
        operation.set(
            CUDNN_ATTR_OPERATION_RNG_DESC,
            Descriptor(CUDNN_BACKEND_RNG_DESCRIPTOR)
                .set(CUDNN_ATTR_RNG_DISTRIBUTION, CUDNN_TYPE_RNG_DISTRIBUTION, CUDNN_RNG_DISTRIBUTION_BERNOULLI)
                .set(CUDNN_ATTR_RNG_BERNOULLI_DIST_PROBABILITY, CUDNN_TYPE_DOUBLE, probability)
                .finalize());
      });
  return y;
}

std::vector<Binding> OperationGraph::bindings() const {
  std::vector<Binding> all(tensors_.size());
  std::ranges::transform(tensors_, all.begin(), &Tensor::binding);
  return all;
}

std::optional<Descriptor> OperationGraph::describe(cudnnHandle_t handle) const {
  const auto is_declined = [](const Descriptor& descriptor) {
    return declines(descriptor.try_finalize(), "cudnnBackendFinalize");
  };
  std::vector<Descriptor> tensors;
  for (const Tensor& tensor : tensors_) {
    Descriptor& own = tensors.emplace_back(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    own.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, std::ssize(tensors))
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, tensor.type)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, std::span(tensor.shape.begin(), tensor.shape.end()))
        .set(CUDNN_ATTR_TENSOR_STRIDES, std::span(tensor.strides.begin(), tensor.strides.end()))
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kAlignment)
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, tensor.binding.kind == Binding::Kind::none)
        .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN,
             tensor.binding.kind == Binding::Kind::constant || tensor.binding.kind == Binding::Kind::host_number);
    if (is_declined(own)) return {};
  }
  std::vector<Descriptor> operations;
  for (const Operation& operation : operations_) {
    Descriptor& own = operations.emplace_back(operation.type);
    for (const auto& [name, value] : operation.tensors) own.set(name, tensors.at(static_cast<size_t>(value.id - 1)));
    if (operation.describe) operation.describe(own);
    if (is_declined(own)) return {};
  }
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations);
  if (handle != nullptr) graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
  return is_declined(graph) ? std::nullopt : std::optional(graph);
}

}  // namespace ebb::detail::cuda::dnn
