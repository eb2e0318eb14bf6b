#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::nn {

/// For rotary_embedding().
struct RotaryOptions {
  /// Pair i turns by theta^(-2i / features) for each position.
  double theta = 10000;
  /// Whether a pair is two neighbours, and not feature i of each half.
  bool interleaved = false;
  /// A vector of other angles than those from theta, one for each pair. If it is short, the last features stay as they
  /// are.
  Tensor frequencies{};
};

/// Su et al.'s rotary position embedding of queries or keys [..., length, features]. The positions broadcast to
/// [..., length], and default to 0, 1, 2 and so on.
[[nodiscard]] Tensor rotary_embedding(const Tensor& input, const Tensor& positions = {},
                                      const RotaryOptions& options = {});

}  // namespace ebb::nn
