#pragma once

// The Llama family's rotary position embeddings.

#include <ebb/models/architectures/common.hpp>

namespace ebb::detail::models {

/// The angles of some positions. nn::rotary_embedding() would compute them again for each layer.
struct Rotation {
  /// Turns [batch, heads, length, features].
  Tensor operator()(const Tensor& x) const;

  /// [batch, 1, length, 2, features / 2], for the two halves of the features.
  Tensor cosines, sines;
};

class RotaryEmbedding {
 public:
  RotaryEmbedding(const Settings& config, int64_t features, int64_t context_length);

  Rotation at(const Tensor& positions, DType dtype) const;

 private:
  Tensor frequencies_;  // not a buffer, since it is not saved, and must stay f32
  double magnitude_ = 1;
};

}  // namespace ebb::detail::models
