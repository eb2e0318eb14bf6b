#pragma once

#include <ebb/tensor/random.hpp>
#include <mutex>

namespace ebb::detail {

/// The stream that this thread draws from.
RandomStream& current_stream();
/// Hold this while using that stream.
std::unique_lock<std::recursive_mutex> lock_if_shared();

/// Returns the position in the random stream, and moves it to `state` if that is defined.
Tensor swap_random_state(const Tensor& state);

}  // namespace ebb::detail
