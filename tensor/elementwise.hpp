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
Tensor operator-(const Tensor& input);
Tensor operator+(const Operand& a, const Operand& b);
Tensor operator-(const Operand& a, const Operand& b);
Tensor operator*(const Operand& a, const Operand& b);
/// True division: integers give f32.
Tensor operator/(const Operand& a, const Operand& b);
Tensor pow(const Operand& input, const Operand& exponent);

/// In place, like Tensor::copy_. The shape and dtype of `target` must be able to hold the result.
const Tensor& operator+=(const Tensor& target, const Operand& other);
const Tensor& operator-=(const Tensor& target, const Operand& other);
const Tensor& operator*=(const Tensor& target, const Operand& other);
const Tensor& operator/=(const Tensor& target, const Operand& other);

/// Comparisons give bool tensors.
Tensor operator==(const Operand& a, const Operand& b);
Tensor operator!=(const Operand& a, const Operand& b);
Tensor operator<(const Operand& a, const Operand& b);
Tensor operator<=(const Operand& a, const Operand& b);
Tensor operator>(const Operand& a, const Operand& b);
Tensor operator>=(const Operand& a, const Operand& b);

/// `input` where the bool `condition` holds, and `other` elsewhere.
Tensor where(const Tensor& condition, const Operand& input, const Operand& other);

/// The magnitude, the sign as -1, 0 or 1, and the larger of the element and 0.
Tensor abs(const Tensor& input);
Tensor sign(const Tensor& input);
Tensor relu(const Tensor& input);

/// These give f32 for integers.
Tensor exp(const Tensor& input);
Tensor log(const Tensor& input);
Tensor sqrt(const Tensor& input);
Tensor tanh(const Tensor& input);
Tensor sigmoid(const Tensor& input);

}  // namespace ebb
