// Defines an operation with a backward pass of its own, and checks that pass against finite differences.

#include <cmath>
#include <ebb/ebb.hpp>
#include <iostream>

using namespace ebb;

namespace {

/// Lambert's W for x >= 0: the w with w eʷ = x. Differentiating that equation beats differentiating the iteration.
struct LambertW : Function {
  static double solve(double x) {
    double w = std::log1p(x);
    for (int i = 0; i < 20; ++i) w -= (w - x * std::exp(-w)) / (1 + w);  // Newton's method
    return w;
  }

  Tensors forward(const Tensors& inputs) override {
    const Tensor w = map<double>(inputs[0], solve);
    save_for_backward({w});
    return {w};
  }

  /// In Ebb's own operations, so it has a derivative too.
  Tensors backward(const Tensors& gradients) override {
    const Tensor w = saved_tensors()[0];
    return {gradients[0] * exp(-w) / (1 + w)};
  }
};

/// The same with a slip in the derivative.
struct MistakenW : LambertW {
  Tensors backward(const Tensors& gradients) override { return {gradients[0] * exp(-saved_tensors()[0])}; }
};

template <class Operation>
Tensor call(const Tensors& inputs) {
  return Function::apply<Operation>(inputs)[0];
}

}  // namespace

int main() try {
  const Tensor x = variable(tensor({0.5, 1.0, 10.0}));  // f64, as finite differences need
  const Tensor w = call<LambertW>({x});
  sum(w).backward();
  std::cout << "W(x)  = " << w.detach() << "\nW'(x) = " << x.grad() << std::boolalpha
            << "\nthe first derivative is right: " << gradcheck(call<LambertW>, {x})
            << "\nthe second derivative is right: " << gradgradcheck(call<LambertW>, {x}) << '\n';
  try {
    gradcheck(call<MistakenW>, {x});
    return 1;
  } catch (const Error& error) {
    std::cout << "a wrong one is caught: " << error.what() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
