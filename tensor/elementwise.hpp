#pragma once

// Operations on each element. Operands broadcast and promote as in PyTorch, and the result keeps their layout.

#include <ebb/tensor/creation.hpp>
#include <type_traits>

namespace ebb {

/// An argument that is a tensor or a number.
class Operand {
 public:
  Operand(Tensor tensor);
  Operand(Scalar number) : number_(number) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(number) {}
  /// A complex number counts as a tensor without dimensions.
  template <detail::Complex T>
  Operand(T number) : Operand(ebb::tensor(number)) {}

  /// Undefined for a number.
  const Tensor& tensor() const { return tensor_; }
  Scalar number() const { return number_; }

 private:
  Tensor tensor_;
  Scalar number_ = 0;
};

/// Arithmetic. Integers wrap around.
[[nodiscard]] Tensor operator-(const Tensor& input);
[[nodiscard]] Tensor operator+(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator-(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator*(const Operand& a, const Operand& b);
/// True division: integers give f32.
[[nodiscard]] Tensor operator/(const Operand& a, const Operand& b);
[[nodiscard]] Tensor pow(const Operand& input, const Operand& exponent);

/// In place, like Tensor::copy_. The shape and dtype of `target` must be able to hold the result.
const Tensor& operator+=(const Tensor& target, const Operand& other);
const Tensor& operator-=(const Tensor& target, const Operand& other);
const Tensor& operator*=(const Tensor& target, const Operand& other);
const Tensor& operator/=(const Tensor& target, const Operand& other);
/// The same for a temporary, which must not be a copy that stands where a view could.
const Tensor& operator+=(Tensor&& target, const Operand& other);
const Tensor& operator-=(Tensor&& target, const Operand& other);
const Tensor& operator*=(Tensor&& target, const Operand& other);
const Tensor& operator/=(Tensor&& target, const Operand& other);

/// Comparisons give bool tensors.
[[nodiscard]] Tensor operator==(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator!=(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator<(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator<=(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator>(const Operand& a, const Operand& b);
[[nodiscard]] Tensor operator>=(const Operand& a, const Operand& b);

/// `input` where the bool `condition` holds, and `other` elsewhere.
[[nodiscard]] Tensor where(const Tensor& condition, const Operand& input, const Operand& other);

/// The magnitude, the sign as -1, 0 or 1, and the larger of the element and 0.
[[nodiscard]] Tensor abs(const Tensor& input);
[[nodiscard]] Tensor sign(const Tensor& input);
[[nodiscard]] Tensor relu(const Tensor& input);

/// These give f32 for integers.
[[nodiscard]] Tensor exp(const Tensor& input);
[[nodiscard]] Tensor log(const Tensor& input);
[[nodiscard]] Tensor sqrt(const Tensor& input);
[[nodiscard]] Tensor tanh(const Tensor& input);
[[nodiscard]] Tensor sigmoid(const Tensor& input);

}  // namespace ebb
