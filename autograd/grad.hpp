#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb {

/// For grad().
struct GradOptions {
  /// The gradient of each output. An output of one element needs none.
  Tensors grad_outputs{};
  /// Keeps the graph for another backward pass. Defaults to create_graph.
  std::optional<bool> retain_graph{};
  /// Records the backward pass itself, so that the gradients can be differentiated.
  bool create_graph = false;
  /// Gives an undefined gradient, not an error, for an input that the outputs do not depend on.
  bool allow_unused = false;
};

/// The gradient of the outputs' sum with respect to each input, leaf or not. No variable's grad() changes.
[[nodiscard]] Tensors grad(const Tensors& outputs, const Tensors& inputs, const GradOptions& options = {});
[[nodiscard]] Tensors grad(const Tensor& output, const Tensors& inputs, const GradOptions& options = {});

}  // namespace ebb
