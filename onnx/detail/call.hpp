#pragma once

#include <ebb/common/errors.hpp>
#include <ebb/onnx/detail/interpreter.hpp>
#include <ebb/tensor/elementwise.hpp>

namespace ebb::detail::onnx {

using Integers = std::vector<int64_t>;

/// One run of a node, as its operator sees it.
class Call {
 public:
  Call(Frame& frame, const Node& node) : frame_(frame), node_(node) {}

  Frame& frame() const { return frame_; }
  const Node& node() const { return node_; }
  bool wants(size_t output) const { return output < node_.outputs.size() && node_.outputs[output] != kAbsent; }
  /// That of the first input that is not on the CPU.
  Device device() const;

  // Inputs

  size_t count() const { return node_.inputs.size(); }
  const Value& value(size_t index) const { return frame_[node_.input(index)]; }
  bool has(size_t index) const { return value(index).exists(); }
  /// On device(). It is undefined if the input is left out.
  Tensor operator[](size_t index) const;
  Tensors all() const;
  /// A number where that gives the same beside `other`, and otherwise a tensor.
  Operand operand(size_t index, const Tensor& other) const;
  /// These read the input's values. One that is left out has none.
  Integers integers(size_t index) const;
  std::vector<double> reals(size_t index) const;
  int64_t integer(size_t index, int64_t otherwise = 0) const;
  double real(size_t index, double otherwise = 0) const;

  // Attributes

  bool has(std::string_view name) const { return find_attribute(node_.attributes, name) != nullptr; }
  int64_t integer(std::string_view name, int64_t otherwise = 0) const;
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise ? 1 : 0) != 0; }
  double real(std::string_view name, double otherwise = 0) const;
  std::string_view text(std::string_view name, std::string_view otherwise = "") const;
  Integers integers(std::string_view name) const;
  /// For what an older opset has as an attribute, and a newer one as an input.
  Integers integers(std::string_view name, size_t index) const { return has(name) ? integers(name) : integers(index); }
  /// From ONNX's code for an element type.
  DType dtype(std::string_view name, DType otherwise) const;
  /// The attribute "axis", counted from 0.
  int64_t axis(const Tensor& tensor, int64_t otherwise) const;

 private:
  Frame& frame_;
  const Node& node_;
};

/// From 0 up.
int64_t wrapped(int64_t axis, int64_t rank);
/// Of some sizes. It must not overflow.
int64_t product_of(std::span<const int64_t> sizes);
/// The largest finite number.
double largest_of(DType dtype);
/// A finite number stays so in a floating-point dtype.
Scalar fitted(Scalar number, DType dtype);
/// Halves as f32, for a formula of several steps. Anything else stays, and so does an undefined tensor.
Tensor wide(const Tensor& tensor);
/// A vector as [n, 1, ...], so that it broadcasts along `axis` of a tensor of that rank.
Tensor along(const Tensor& vector, int64_t axis, int64_t rank);

}  // namespace ebb::detail::onnx
