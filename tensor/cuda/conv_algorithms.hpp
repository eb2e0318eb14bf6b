#pragma once

// cuDNN's three passes behind one interface: finding their algorithms, and running one.

#include <ebb/tensor/cuda/conv_descriptors.hpp>
#include <vector>

namespace ebb::detail::cuda {

struct ConvAlgorithm {
  int id;  // in the enumeration of its pass
  cudnnMathType_t math;
  size_t workspace_bytes;
};

struct ConvDemands {
  DType dtype;
  bool allow_tf32;
  bool deterministic;
};

/// Those that meet the demands, in the order of cuDNN's heuristics, which unlike timing them wait for nothing.
std::vector<ConvAlgorithm> find_algorithms(ConvPass pass, const ConvDescriptors& descriptors,
                                           const ConvDemands& demands);

struct ConvArguments {
  ConvRoles<std::byte*> data;
  DType dtype;
  std::byte* workspace;
  bool accumulates;
};

/// False, with nothing queued, if cuDNN turns out not to support the algorithm here.
bool try_algorithm(ConvPass pass, const ConvDescriptors& descriptors, const ConvAlgorithm& algorithm,
                   const ConvArguments& arguments);

}  // namespace ebb::detail::cuda
