#pragma once

// What cuDNN is asked to compute: tensors, and operations between them. Its engines each run some patterns of those.

#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/cuda/dnn/descriptor.hpp>
#include <functional>
#include <optional>

namespace ebb::detail::cuda::dnn {

/// Of every operand's address, in bytes.
inline constexpr int64_t kAlignment = 16;

cudnnDataType_t type_of(DType dtype);

/// A tensor of a graph.
struct Value {
  int64_t id;
};

/// Where a run finds a tensor.
struct Binding {
  enum class Kind : uint8_t { none, operand, host_number, constant, scratch };

  Kind kind = Kind::none;  // it exists only within the kernel
  int64_t place = 0;       // the number of an operand, or an offset into the workspace
  float constant = 0;
};

class OperationGraph {
 public:
  /// `math` is the type of every operation and intermediate result that names no other.
  explicit OperationGraph(cudnnDataType_t math = CUDNN_DATA_FLOAT) : math_(math) {}

  /// The operand that a run passes at `place`. Only the array's geometry counts here.
  Value operand(size_t place, const Array& array);
  Value constant(float value);
  /// A float on the host, whose address a run passes at `place`.
  Value host_number(size_t place);
  /// Makes a result the operand at `place`.
  void store(Value value, size_t place, const Array& array);
  /// Makes a result pass through the workspace, in f32.
  void spill(Value value);
  Value retyped(Value value, cudnnDataType_t type);

  /// The result has the first argument's shape and layout.
  Value pointwise(cudnnPointwiseMode_t mode, std::vector<Value> arguments, std::optional<cudnnDataType_t> math = {});
  /// Each element's index along `axis`, as i32.
  Value indices(Value like, int64_t axis, std::optional<cudnnDataType_t> math = {});
  Value reduce(cudnnReduceTensorOp_t op, Value source, const Shape& shape);
  /// Swaps the last two dimensions.
  Value transpose(Value source);
  /// `b` may have fewer heads. The lengths, each of which may be absent, cut m, n and k short.
  Value matmul(Value a, Value b, const std::array<std::optional<Value>, 3>& lengths = {});
  /// Ones with the given probability, and otherwise zeros.
  Value bernoulli(const Shape& shape, double probability, Value seed, Value offset);
  /// For an operation that the caller describes, from the tensors that `add` has been given.
  Value result(const Shape& shape, const Strides& strides);
  void add(cudnnBackendDescriptorType_t type, std::vector<std::pair<cudnnBackendAttributeName_t, Value>> tensors,
           std::function<void(Descriptor&)> describe = {});

  cudnnDataType_t math() const { return math_; }
  /// For each tensor. That of Value `id` is at id - 1.
  std::vector<Binding> bindings() const;
  int64_t scratch_bytes() const { return scratch_bytes_; }
  /// None if cuDNN does not support the graph. The handle may be null.
  std::optional<Descriptor> describe(cudnnHandle_t handle) const;

 private:
  struct Tensor {
    cudnnDataType_t type;
    Shape shape;
    Strides strides;
    Binding binding{};
  };

  struct Operation {
    cudnnBackendDescriptorType_t type;
    std::vector<std::pair<cudnnBackendAttributeName_t, Value>> tensors;
    std::function<void(Descriptor&)> describe;
  };

  Tensor& operator[](Value value) { return tensors_.at(static_cast<size_t>(value.id - 1)); }
  Value add_pointwise(cudnnPointwiseMode_t mode, std::vector<Value> arguments, cudnnDataType_t math, int64_t axis);

  cudnnDataType_t math_;
  std::vector<Tensor> tensors_;
  std::vector<Operation> operations_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace ebb::detail::cuda::dnn
