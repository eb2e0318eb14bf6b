#pragma once

// The backward pass. A seed is the gradient of a root; an undefined one stands for the 1 of a single element.

#include <ebb/autograd/detail/node.hpp>

namespace ebb::detail {

/// Adds to the gradient of every variable behind the roots. If the pass throws, none has changed.
void accumulate_gradients(TensorList roots, TensorList seeds, const BackwardOptions& options);

/// The gradients of `targets`, undefined for those that the roots do not depend on.
Tensors compute_gradients(TensorList roots, TensorList seeds, TensorList targets, const BackwardOptions& options);

/// The same for edges, which may be null. No node from before `boundary` runs.
Tensors gradients_at(TensorList roots, TensorList seeds, std::span<const Edge> targets, uint64_t boundary,
                     const BackwardOptions& options);

}  // namespace ebb::detail
