#pragma once

// How tensors come to the meta device under nn::skip_init(), and how they leave it.

#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

/// Whether this thread's draws, and all that is computed from them, go to the meta device.
bool& skips_draws();

/// Gives the tensor uninitialized elements on `device`, to or from the meta device. It throws if it shares its own.
void move_without_values(std::string_view op, const Tensor& tensor, Device device);

/// Call this before all of a tensor is overwritten. Outside skip_init(), it gives a meta tensor memory on `device`.
inline void prepare_for_values(std::string_view op, const Tensor& tensor, Device device) {
  if (tensor.device() == Device::meta && device != Device::meta && !skips_draws())
    move_without_values(op, tensor, device);
}

}  // namespace ebb::detail
