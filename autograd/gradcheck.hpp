#pragma once

// Checks of gradients against central differences. They nudge the inputs where they lie and put them back, so `f`
// may also reach them another way, as a model does its parameters.

#include <ebb/tensor/tensor.hpp>
#include <functional>

namespace ebb {

/// For numerical_gradient().
struct NumericalGradientOptions {
  double eps = 1e-6;
};

/// The gradient of sum(f(input)), from two calls of `f` for each element of `input`, which is f64.
[[nodiscard]] Tensor numerical_gradient(const std::function<Tensor(const Tensor&)>& f, const Tensor& input,
                                        const NumericalGradientOptions& options = {});

/// For gradcheck() and gradgradcheck().
struct GradcheckOptions {
  double eps = 1e-6;
  double atol = 1e-5;
  double rtol = 1e-3;
  /// If false, a mismatch returns false.
  bool raise_exception = true;
};

/// Compares the whole Jacobian of `f` for each input that requires a gradient; those must be f64.
/// A mismatch throws an Error that names the input, the element and both values.
bool gradcheck(const std::function<Tensor(const Tensors&)>& f, const Tensors& inputs,
               const GradcheckOptions& options = {});

/// The same for the second derivatives.
bool gradgradcheck(const std::function<Tensor(const Tensors&)>& f, const Tensors& inputs,
                   const GradcheckOptions& options = {});

}  // namespace ebb
