#include <algorithm>
#include <cmath>
#include <ebb/onnx/detail/call.hpp>

namespace ebb::detail::onnx {
namespace {

template <class T>
T only_one(const std::vector<T>& values, size_t index) {
  expect(values.size() == 1, "its input ", index, " must be one number, but has ", values.size());
  return values[0];
}

template <class T>
const T& only_one(const std::vector<T>& values, std::string_view name) {
  expect(values.size() == 1, "its attribute ", name, " has the wrong type");
  return values[0];
}

}  // namespace

Device Call::device() const {
  for (const Slot slot : node_.inputs) {
    const auto* tensor = std::get_if<Tensor>(&frame_[slot]);
    if (tensor != nullptr && tensor->device() != Device::cpu) return tensor->device();
  }
  return Device::cpu;
}

Tensors Call::all() const {
  Tensors tensors;
  for (size_t i = 0; i < count(); ++i) tensors.push_back((*this)[i]);
  return tensors;
}

Operand Call::operand(size_t index, const Tensor& other) const {
  const std::optional<Scalar> number = value(index).number();
  if (!number || (value(index).numbers()->is_vector && other.dim() == 0)) return (*this)[index];
  return fitted(*number, other.dtype());
}

Integers Call::integers(size_t index) const {
  const Numbers* numbers = value(index).numbers();
  if (!has(index)) return {};
  if (numbers == nullptr || is_floating_point(numbers->dtype))
    return frame_.tensor_of(value(index)).to_vector<int64_t>();
  Integers integers(numbers->values.size());
  std::ranges::transform(numbers->values, integers.begin(), &Scalar::integer);
  return integers;
}

std::vector<double> Call::reals(size_t index) const {
  const Numbers* numbers = value(index).numbers();
  if (!has(index)) return {};
  if (numbers == nullptr) return frame_.tensor_of(value(index)).to_vector<double>();
  std::vector<double> reals(numbers->values.size());
  std::ranges::transform(numbers->values, reals.begin(), &Scalar::real);
  return reals;
}

int64_t Call::integer(size_t index, int64_t otherwise) const {
  return has(index) ? only_one(integers(index), index) : otherwise;
}
double Call::real(size_t index, double otherwise) const {
  return has(index) ? only_one(reals(index), index) : otherwise;
}

int64_t Call::integer(std::string_view name, int64_t otherwise) const {
  const Attribute* attribute = find_attribute(node_.attributes, name);
  return attribute != nullptr ? only_one(attribute->integers, name) : otherwise;
}

double Call::real(std::string_view name, double otherwise) const {
  const Attribute* attribute = find_attribute(node_.attributes, name);
  return attribute != nullptr ? only_one(attribute->reals, name) : otherwise;
}

std::string_view Call::text(std::string_view name, std::string_view otherwise) const {
  const Attribute* attribute = find_attribute(node_.attributes, name);
  return attribute != nullptr ? only_one(attribute->texts, name) : otherwise;
}

Integers Call::integers(std::string_view name) const {
  const Attribute* attribute = find_attribute(node_.attributes, name);
  return attribute != nullptr ? attribute->integers : Integers();
}

DType Call::dtype(std::string_view name, DType otherwise) const {
  return frame_.current(dtype_for(integer(name)).value_or(otherwise));
}

int64_t Call::axis(const Tensor& tensor, int64_t otherwise) const {
  return wrapped(integer("axis", otherwise), tensor.dim());
}

int64_t wrapped(int64_t axis, int64_t rank) {
  expect(axis >= -rank && axis < rank, "there is no axis ", axis, " among ", rank);
  return axis < 0 ? axis + rank : axis;
}

int64_t product_of(std::span<const int64_t> sizes) {
  int64_t product = 1;
  for (const int64_t size : sizes) expect(!__builtin_mul_overflow(product, size, &product), "its sizes are too large");
  return product;
}

double largest_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return 65504;
    case DType::bf16: return 0x1.fep127;
    case DType::f32: return std::numeric_limits<float>::max();
    default: return std::numeric_limits<double>::max();
  }
}

Scalar fitted(Scalar number, DType dtype) {
  if (number.dtype() != DType::f64 || !std::isfinite(number.real())) return number;
  return std::clamp(number.real(), -largest_of(dtype), largest_of(dtype));
}

Tensor wide(const Tensor& tensor) {
  const bool is_half = tensor.defined() && (tensor.dtype() == DType::f16 || tensor.dtype() == DType::bf16);
  return is_half ? tensor.to(DType::f32) : tensor;
}

Tensor along(const Tensor& vector, int64_t axis, int64_t rank) {
  Shape shape{vector.numel()};
  while (shape.size() < rank - axis) shape.push_back(1);
  return vector.reshape(shape);
}

Value constant_from(const Tensor& tensor) {
  if (tensor.dim() > 1 || tensor.numel() > Numbers::kMost) return tensor;
  Numbers numbers{tensor.dtype(), tensor.dim() == 1, {}};
  if (is_floating_point(tensor.dtype())) {
    for (const double real : tensor.to_vector<double>()) numbers.values.emplace_back(real);
  } else {
    for (const int64_t integer : tensor.to_vector<int64_t>())
      numbers.values.push_back(tensor.dtype() == DType::boolean ? Scalar(integer != 0) : Scalar(integer));
  }
  return numbers;
}

Numbers vector_of(std::span<const int64_t> integers) { return {DType::i64, true, {integers.begin(), integers.end()}}; }

}  // namespace ebb::detail::onnx
