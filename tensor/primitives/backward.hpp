#pragma once

#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/primitives/operand_names.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

/// One run of a primitive, as its derivative rule sees it. Every rule is `void rule(const P&, Backward&)`.
class Backward {
 public:
  Backward(std::span<const Tensor> upstream, const std::vector<bool>& wanted, Tensors& gradients)
      : upstream_(upstream), wanted_(wanted), gradients_(gradients) {}
  virtual ~Backward() = default;

  /// An operand that the rule has asked to keep. An absent one is undefined.
  virtual Tensor operator[](Input input) const = 0;
  virtual Tensor operator[](Output output) const = 0;
  /// The dtype, shape and strides of an input, whether it was kept or not.
  virtual const Array& geometry(Input input) const = 0;
  /// Whether an input's gradient is computed in f32 in place of f16. See Node::widens().
  virtual bool widens(Input input) const = 0;

  /// An output's gradient. Only a Linalg has any but the first, and there each may be undefined.
  const Tensor& upstream(Output output = {0}) const { return upstream_[output.index]; }

  size_t input_count() const { return wanted_.size(); }
  /// False for an absent input.
  bool wants(Input input) const { return input.index < wanted_.size() && wanted_[input.index]; }
  /// Does nothing for an input that is not wanted. The engine sums over broadcast dimensions, and converts the dtype
  /// and the device.
  void set_gradient(Input input, Tensor gradient) {
    if (wants(input)) gradients_[input.index] = std::move(gradient);
  }
  /// Sets the gradient of each wanted input to `gradient_of(input)`.
  template <class F>
  void set_gradients(const F& gradient_of) {
    for (size_t i = 0; i < input_count(); ++i) {
      if (wanted_[i]) gradients_[i] = gradient_of(Input{i});
    }
  }

 private:
  std::span<const Tensor> upstream_;
  const std::vector<bool>& wanted_;
  Tensors& gradients_;
};

}  // namespace ebb::detail
