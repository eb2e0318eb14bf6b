#pragma once

#include <ebb/autograd/grad.hpp>
#include <ebb/tensor/creation.hpp>

namespace ebb::detail {

/// Zeros where `output` does not depend on an input. The graph is kept.
inline Tensors gradients_or_zeros(const Tensor& output, const Tensor& seed, const Tensors& inputs, bool create_graph) {
  const GradOptions options{
      .grad_outputs = {seed}, .retain_graph = true, .create_graph = create_graph, .allow_unused = true};
  Tensors gradients = output.requires_grad() ? grad(output, inputs, options) : Tensors(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_like(inputs[i]);
  }
  return gradients;
}

}  // namespace ebb::detail
