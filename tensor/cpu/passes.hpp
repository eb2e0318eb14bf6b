#pragma once

// The CPU's pass over a recorded step. It changes no bit of any result.

#include <ebb/tensor/primitives/tape.hpp>

namespace ebb::detail::planning {

/// Joins maps to each other, and to the product, convolution, norm or scatter before them.
void fuse_chains(Tape& tape);

}  // namespace ebb::detail::planning
