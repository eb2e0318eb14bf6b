#pragma once

// What turns a recording into a plan. On the CPU, no pass changes a bit of any result.

#include <ebb/tensor/capture/tape.hpp>
#include <ebb/tensor/detail/backend.hpp>

namespace ebb::detail::planning {

void drop_dead_work(Tape& tape);
/// Drops copies that keep the dtype and layout.
void drop_copies(Tape& tape);

/// Moves to the setup what depends only on constants and on externals that the tape does not write.
void hoist_steady_work(Tape& tape);
/// The CPU's products get such weights in the order that they read.
void pack_weights(Tape& tape);

/// Joins the CPU's maps to each other, and to the product, convolution, norm or scatter before them.
void fuse_chains(Tape& tape);

/// Folds the GPU's sums of products into beta = 1.
void fold_sums(Tape& tape);
/// Gathers the GPU's work into as few graphs as can be.
void arrange_for_graphs(Tape& tape);
/// Whether a graph, which freezes addresses and leaves the host out, can hold the step.
bool suits_graph(const Tape& tape, const Step& step);

struct ArenaLayout {
  std::vector<int64_t> offsets;                  // of each temporary
  std::array<int64_t, kDevices.size()> bytes{};  // on each device
};

/// Temporaries whose lifetimes do not meet share memory.
ArenaLayout lay_out_arena(const Tape& tape);

}  // namespace ebb::detail::planning
