#pragma once

// The GPU's passes over a recorded step.

#include <ebb/tensor/primitives/tape.hpp>

namespace ebb::detail::planning {

/// Runs those below, and joins maps into chains.
void optimize_for_gpu(Tape& tape, Device gpu);

/// Folds sums of products into beta = 1.
void fold_sums(Tape& tape, Device gpu);
/// The gradients of the pieces of a split are added to zeros. If they cover those, each goes straight to its place.
void place_gradient_slices(Tape& tape, Device gpu);
/// Gives a norm the casts, sums, ReLU and running statistics around it.
void fuse_norms(Tape& tape, Device gpu);
/// Gives a product its activation or the gradient of its bias.
void fuse_products(Tape& tape, Device gpu);
/// Gives a convolution its ReLU.
void fuse_convolutions(Tape& tape, Device gpu);
/// Gathers the work into as few graphs as can be.
void arrange_for_graphs(Tape& tape, Device gpu);
/// Joins copies that do not depend on each other, such as the casts of all weights.
void batch_copies(Tape& tape, Device gpu);

/// Whether a graph, which freezes addresses and numbers, and leaves the host out, can hold the step.
bool suits_graph(const Tape& tape, const Step& step);

}  // namespace ebb::detail::planning
