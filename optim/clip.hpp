#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::optim {

/// For clip_grad_norm_().
struct ClipGradNormOptions {
  double norm_type = 2;
  /// Throws, and changes nothing, if the norm is NaN or infinite. This reads it.
  bool error_if_nonfinite = false;
};

/// Scales the gradients in place, so that the norm of all of them together is at most `max_norm`. Returns the norm
/// that they had.
Tensor clip_grad_norm_(const Tensors& parameters, double max_norm, const ClipGradNormOptions& options = {});

/// Clamps each element of the gradients to ±clip_value, in place.
void clip_grad_value_(const Tensors& parameters, double clip_value);

}  // namespace ebb::optim
