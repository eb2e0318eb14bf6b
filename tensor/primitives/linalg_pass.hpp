#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

/// What the rule of a Linalg works with. Gradients that are absent or not wanted are undefined.
struct LinalgPass {
  Tensors inputs, outputs;
  std::span<const Tensor> upstream;
  const std::vector<bool>& wanted;
  Tensors& gradients;
};

}  // namespace ebb::detail
