#pragma once

// The passes that turn a recording into a plan on any device. None changes a bit of any result.

#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/primitives/tape.hpp>
#include <map>

namespace ebb::detail::planning {

/// Drops copies that keep the dtype and layout.
void drop_copies(Tape& tape);

/// Moves to the setup what depends only on constants, up to that many bytes of results.
void fold_constants(Tape& tape, int64_t most_bytes);

/// Moves small maps of older tensors to the front, such as those that turn a batch norm's statistics into a factor.
/// They would otherwise stand between a convolution and its epilogue.
void move_small_maps_first(Tape& tape);

/// Has the steps read prepared forms of the weights that the tape does not write, in place of making them. The copies
/// among those take at most that many bytes.
void prepare_weights(Tape& tape, int64_t most_bytes);

struct ArenaLayout {
  /// A block that each run borrows from a backend.
  struct Loan {
    Device device;
    int64_t bytes;
    std::vector<size_t> buffers{};  // which use it in turn
  };

  static constexpr int64_t kOutside = -1;

  std::vector<int64_t> offsets;       // of each buffer
  std::map<Device, int64_t> bytes{};  // on the CPU, and on each other device of the tape
  std::vector<Loan> loans{};
};

/// Temporaries whose lifetimes do not meet share memory. Those of `least_loan` bytes or more lie in loans, unless a
/// graph needs their addresses. Eager calls and other steps can then use the same memory between two runs.
ArenaLayout lay_out_arena(const Tape& tape, int64_t least_loan);

}  // namespace ebb::detail::planning
