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

}  // namespace ebb::nn
