#pragma once

// The CPU's passes over a recorded step. Neither changes a bit of any result.

#include <ebb/tensor/primitives/tape.hpp>

namespace ebb::detail::planning {

/// Has the setup put the weights that the tape does not write in the order that the products read.
void pack_weights(Tape& tape);
/// Joins maps to each other, and to the product, convolution, norm or scatter before them.
void fuse_chains(Tape& tape);

}  // namespace ebb::detail::planning
