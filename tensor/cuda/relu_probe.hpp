#pragma once

#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail::cuda {

/// Whether a library's kernel that adds a bias and takes a ReLU lets NaN and infinity through, as Ebb's ReLU does. The
/// libraries do not promise that, so this tries it, and waits. `queue(other)` queues the kernel with another bias.
bool relu_keeps_non_finite(const Array& bias, const Array& result, const std::function<void(const Array&)>& queue);

}  // namespace ebb::detail::cuda
