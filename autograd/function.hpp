#pragma once

#include <ebb/tensor/tensor.hpp>
#include <string>
#include <utility>

namespace ebb {

namespace detail {
class FunctionNode;
}

/// An operation with a backward pass of your own. Derive from it, and call `Function::apply<Derived>({inputs})`.
/// Each call makes a new object, which lives as long as the graph and may keep settings in its members.
class Function {
 public:
  virtual ~Function() = default;

  /// Runs with gradients off. It must not write to its inputs.
  virtual Tensors forward(const Tensors& inputs) = 0;
  /// One gradient for each input, or an undefined tensor for zero, given one for each output.
  /// Written in Ebb's operations on saved inputs and outputs, it has a derivative itself.
  virtual Tensors backward(const Tensors& grad_outputs) = 0;
  /// For error messages.
  virtual std::string name() const { return "Function"; }

  /// Constructs a `Derived` from `arguments`, runs it on `inputs`, and records it for backward().
  template <std::derived_from<Function> Derived, class... Arguments>
  [[nodiscard]] static Tensors apply(const Tensors& inputs, Arguments&&... arguments) {
    return run(std::make_unique<Derived>(std::forward<Arguments>(arguments)...), inputs);
  }

 protected:
  /// In forward(): keeps tensors for backward(). Unlike members, they are checked for overwrites and freed after use.
  void save_for_backward(Tensors tensors) { to_save_ = std::move(tensors); }
  /// In backward(): those tensors.
  [[nodiscard]] Tensors saved_tensors() const;
  /// In backward(): whether this pass wants the gradient of an input.
  bool needs_input_grad(size_t input) const;

 private:
  friend detail::FunctionNode;

  [[nodiscard]] static Tensors run(std::unique_ptr<Function> function, const Tensors& inputs);

  Tensors to_save_;
  detail::FunctionNode* node_ = nullptr;  // set once backward() has been called
};

}  // namespace ebb
