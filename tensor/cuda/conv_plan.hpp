#pragma once

#include <deque>
#include <ebb/tensor/cuda/conv_algorithms.hpp>

namespace ebb::detail::cuda {

/// One way to run a pass.
struct ConvChoice {
  Dims order;  // that the tensors must lie in
  std::shared_ptr<const ConvDescriptors> descriptors;
  ConvAlgorithm algorithm;
};

/// cuDNN's ways to run a pass under the present settings, the best first; there may be none. They are kept for the next
/// call, so one that fails should be dropped. The reference lasts until the next call.
std::deque<ConvChoice>& conv_choices(const Conv& conv, const ConvRoles<Shape>& shapes, DType dtype);

}  // namespace ebb::detail::cuda
