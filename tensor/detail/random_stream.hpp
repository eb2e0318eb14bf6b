#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::detail {

/// Returns the position in the random stream, and moves it to `state` if that is defined.
Tensor swap_random_state(const Tensor& state);
/// 0 for the shared stream, and otherwise a number that no other LocalSeed has had.
int64_t random_stream_id();

}  // namespace ebb::detail
