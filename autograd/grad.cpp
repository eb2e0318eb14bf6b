#include <ebb/autograd/detail/engine.hpp>
#include <ebb/autograd/grad.hpp>

namespace ebb {

using namespace detail;

Tensors grad(const Tensors& outputs, const Tensors& inputs, const GradOptions& options) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    check(outputs[i].requires_grad(), "grad", "output ", i,
          " does not depend on a variable(), or was computed under NoGrad");
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    check(inputs[i].requires_grad(), "grad", "input ", i, " does not require a gradient; make it a variable()");
  }
  const Tensors seeds = options.grad_outputs.empty() ? Tensors(outputs.size()) : options.grad_outputs;
  check(seeds.size() == outputs.size(), "grad", "got ", seeds.size(), " grad_outputs for ", outputs.size(), " outputs");

  Tensors gradients = compute_gradients(outputs, seeds, inputs, {options.retain_graph, options.create_graph});
  for (size_t i = 0; i < gradients.size(); ++i) {
    check(gradients[i].defined() || options.allow_unused, "grad", "the outputs do not depend on input ", i,
          "; pass {.allow_unused = true} if that is intended");
  }
  return gradients;
}

Tensors grad(const Tensor& output, const Tensors& inputs, const GradOptions& options) {
  return grad(Tensors{output}, inputs, options);
}

}  // namespace ebb
