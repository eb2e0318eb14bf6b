#pragma once

#include <ebb/tensor/tensor.hpp>
#include <functional>

namespace ebb {

/// For jacobian() and hessian().
struct JacobianOptions {
  /// Makes the result differentiable.
  bool create_graph = false;
};

/// The derivative of each element of `f(input)` by each of `input`, in their two shapes joined. It takes one backward
/// pass for each element of the output, and changes no variable's grad().
[[nodiscard]] Tensor jacobian(const std::function<Tensor(const Tensor&)>& f, const Tensor& input,
                              const JacobianOptions& options = {});
/// One for each input.
[[nodiscard]] Tensors jacobian(const std::function<Tensor(const Tensors&)>& f, const Tensors& inputs,
                               const JacobianOptions& options = {});

/// The second derivatives of a function with a result of one element, in the shape of `input` twice.
[[nodiscard]] Tensor hessian(const std::function<Tensor(const Tensor&)>& f, const Tensor& input,
                             const JacobianOptions& options = {});

}  // namespace ebb
