#pragma once

// The GPU's passes over a recorded step.

#include <ebb/tensor/primitives/tape.hpp>

namespace ebb::detail::planning {

/// Folds the GPU's sums of products into beta = 1.
void fold_sums(Tape& tape, Device gpu);
/// Gathers the GPU's work into as few graphs as can be.
void arrange_for_graphs(Tape& tape, Device gpu);
/// Whether a graph, which freezes addresses and numbers, and leaves the host out, can hold the step.
bool suits_graph(const Tape& tape, const Step& step);

}  // namespace ebb::detail::planning
