#include <ebb/autograd/detail/gradients_or_zeros.hpp>
#include <ebb/autograd/grad.hpp>
#include <ebb/autograd/jacobian.hpp>
#include <ebb/autograd/variable.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/joining.hpp>

namespace ebb {

using namespace detail;

Tensors jacobian(const std::function<Tensor(const Tensors&)>& f, const Tensors& inputs,
                 const JacobianOptions& options) {
  const GradMode recording(true);
  Tensors variables;
  for (const Tensor& input : inputs) {
    check_floating_point("jacobian", input.dtype());
    variables.push_back(options.create_graph && input.requires_grad() ? input.clone() : variable(input.detach()));
  }
  const Tensor output = f(variables);
  const Tensor positions = arange(output.numel(), {.device = output.device()}).reshape(output.shape());
  std::vector<Tensors> rows(inputs.size());
  for (int64_t row = 0; row < output.numel(); ++row) {
    const Tensors gradients = gradients_or_zeros(output, positions == row, variables, options.create_graph);
    for (size_t i = 0; i < inputs.size(); ++i) rows[i].push_back(gradients[i]);
  }
  Tensors jacobians;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape shape = output.shape();
    for (const int64_t size : inputs[i].shape()) shape.push_back(size);
    jacobians.push_back(rows[i].empty() ? empty(shape, {inputs[i].dtype(), inputs[i].device()})
                                        : stack(rows[i]).reshape(shape));
  }
  return jacobians;
}

Tensor jacobian(const std::function<Tensor(const Tensor&)>& f, const Tensor& input, const JacobianOptions& options) {
  return jacobian([&](const Tensors& x) { return f(x[0]); }, Tensors{input}, options)[0];
}

Tensor hessian(const std::function<Tensor(const Tensor&)>& f, const Tensor& input, const JacobianOptions& options) {
  const auto gradient = [&](const Tensor& x) {
    const Tensor value = f(x);
    check(value.numel() == 1, "hessian", "the function must give one element, got shape ", value.shape());
    return Tensor(gradients_or_zeros(value, ones_like(value), {x}, true)[0]);
  };
  return jacobian(gradient, input, options);
}

}  // namespace ebb
