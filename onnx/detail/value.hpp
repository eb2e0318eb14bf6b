#pragma once

#include <ebb/tensor/tensor.hpp>
#include <variant>

namespace ebb::detail::onnx {

/// One number or a short vector, on the host. Shapes and small constants are such, so that arithmetic on them launches
/// no kernel, waits for none, and is no part of a captured plan.
struct Numbers {
  static constexpr int64_t kMost = 64;

  DType dtype;
  bool is_vector;
  std::vector<Scalar> values;
};

struct Sequence {
  Tensors tensors;
};

/// What passes from node to node. It is empty for an optional input that is left out.
struct Value : std::variant<std::monostate, Tensor, Numbers, Sequence> {
  using variant::variant;

  bool exists() const { return index() > 0; }
  const Numbers* numbers() const { return std::get_if<Numbers>(this); }
  /// The only number of a constant that has one.
  std::optional<Scalar> number() const {
    return numbers() != nullptr && numbers()->values.size() == 1 ? std::optional(numbers()->values[0]) : std::nullopt;
  }
};
using Values = std::vector<Value>;

/// As Numbers if it is small enough.
Value constant_from(const Tensor& tensor);
Numbers vector_of(std::span<const int64_t> integers);

}  // namespace ebb::detail::onnx
