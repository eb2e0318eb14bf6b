#pragma once

// Writes in place within a graph. A write to a view goes into the history of its base, and the base's views get new
// nodes when they are next used.

#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

/// See AutogradHooks.
void record_write(const Tensor& target, const Tensor& written, bool follows_old_values);
void renew_view(const Tensor& view);

/// For the outputs of a node that hides how they were made. Those that share their elements with an input, or with
/// each other, cannot take a recorded write.
void mark_aliases(const Tensors& outputs, const Tensors& inputs);

}  // namespace ebb::detail
