#pragma once

#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail::cuda {

/// The three tensors of a convolution, whichever of them a pass writes.
template <class T>
struct ConvRoles {
  T input, weight, output;

  static constexpr T ConvRoles::* written_by(ConvPass pass) {
    if (pass == ConvPass::forward) return &ConvRoles::output;
    return pass == ConvPass::input_grad ? &ConvRoles::input : &ConvRoles::weight;
  }
};

}  // namespace ebb::detail::cuda
