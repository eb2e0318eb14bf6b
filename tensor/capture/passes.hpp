#pragma once

// The passes that turn a recording into a plan on any device. None changes a bit of any result.

#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/primitives/tape.hpp>
#include <map>

namespace ebb::detail::planning {

/// Drops copies that keep the dtype and layout.
void drop_copies(Tape& tape);

/// Moves to the setup what depends only on constants and on externals that the tape does not write.
void hoist_steady_work(Tape& tape);

struct ArenaLayout {
  std::vector<int64_t> offsets;       // of each temporary
  std::map<Device, int64_t> bytes{};  // on the CPU, and on each other device of the tape
};

/// Temporaries whose lifetimes do not meet share memory.
ArenaLayout lay_out_arena(const Tape& tape);

}  // namespace ebb::detail::planning
