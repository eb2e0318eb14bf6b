#pragma once

#include "cuda/emulation/cudnn_descriptors.hpp"

namespace ebb::emulation {

/// A convolution's three tensors.
enum Role : uint8_t { kInput, kWeight, kOutput };

/// A convolution with its descriptors as they were when it was queued.
struct Convolution {
  /// What cuDNN says to these descriptors together.
  cudnnStatus_t validate() const;
  /// By the definition. Unless `keeps_order`, the sums are in another order each time.
  void compute(const std::array<const void*, 3>& data, double alpha, double beta, bool keeps_order) const;

  Role written;
  std::array<Dense4d, 3> tensors;
  cudnnConvolutionStruct settings;
};

}  // namespace ebb::emulation
