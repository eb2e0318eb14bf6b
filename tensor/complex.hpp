#pragma once

// Complex tensors. Gradients pass through them to real variables.

#include <ebb/tensor/tensor.hpp>

namespace ebb {

/// c64 from two tensors of f32, or c128 from two of f64. They broadcast.
[[nodiscard]] Tensor complex(const Tensor& real, const Tensor& imag);
/// The same from magnitudes and angles.
[[nodiscard]] Tensor polar(const Tensor& abs, const Tensor& angle);

/// Views of the parts. A real tensor is its own real part, and has no other.
[[nodiscard]] Tensor real(const Tensor& input);
[[nodiscard]] Tensor imag(const Tensor& input);

/// A real tensor is its own conjugate.
[[nodiscard]] Tensor conj(const Tensor& input);
/// In radians, from -π to π.
[[nodiscard]] Tensor angle(const Tensor& input);

}  // namespace ebb
