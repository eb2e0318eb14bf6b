#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::nn {

/// What pad() puts in: the value, the mirror image without the edge, the edge, or the other end.
enum class PadMode : uint8_t { constant, reflect, replicate, circular };

/// For pad().
struct PadOptions {
  PadMode mode = PadMode::constant;
  Scalar value = 0;
};

/// `amounts` are {before, after} for the last dimension, then for the one before it, and so on. A negative one crops.
[[nodiscard]] Tensor pad(const Tensor& input, const std::vector<int64_t>& amounts, const PadOptions& options = {});

/// For pad_sequence().
struct PadSequenceOptions {
  enum class Side : uint8_t { right, left };

  bool batch_first = false;
  Scalar padding_value = 0;
  Side padding_side = Side::right;
};

/// Stacks sequences [length, ...] of any lengths as [longest, batch, ...], or with the batch first.
[[nodiscard]] Tensor pad_sequence(const Tensors& sequences, const PadSequenceOptions& options = {});

}  // namespace ebb::nn
