#pragma once

#include <ebb/tensor/primitives/tape.hpp>

namespace ebb::detail::planning {

/// Which chains a backend runs.
struct ChainRules {
  Device device;
  /// The dtype in which a chain would compute a Map or a Copy, if it can be a link.
  std::optional<DType> (*dtype_for)(const Step& step);
  bool (*takes_epilogue)(const Primitive& primitive);
  size_t most_sources = Chain::kMaxSources;
  size_t most_links = Chain::kMaxLinks;
  /// If not, a step that joins no other stays as it is.
  bool takes_lone_link = true;
  bool takes_gaps = false;
  /// Whether a map also joins the chain just before it if it does not depend on that, as two branches of a formula do.
  bool joins_branches = false;
};

/// Joins maps and casts to each other, and to the kernel before them. It changes no bit of any result.
void fuse_chains(Tape& tape, const ChainRules& rules);

}  // namespace ebb::detail::planning
