#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb {

/// A leaf that collects a gradient in grad(). It shares the elements of `values`, which are floating-point.
/// A variable is returned as it is. A tensor from within a graph needs detach() first.
[[nodiscard]] Tensor variable(const Tensor& values);

/// Freezes a leaf, or makes it a variable, in place: all copies of the handle follow. Freezing clears its gradient.
void set_requires_grad(const Tensor& leaf, bool requires_grad);

}  // namespace ebb
