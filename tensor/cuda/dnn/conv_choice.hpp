#pragma once

#include <ebb/tensor/cuda/dnn/graphs.hpp>
#include <ebb/tensor/cuda/dnn/plan.hpp>
#include <ebb/tensor/cuda/fusions.hpp>

namespace ebb::detail::cuda::dnn {

/// One pass over tensors that are small enough for cuDNN.
struct ConvTask {
  const FusedConv& conv;
  ConvRoles<Array> arrays;
  const Array* bias;
};

/// One way to run a pass.
struct ConvChoice {
  Dims order;  // that the tensors must lie in
  ConvTail tail;
  std::shared_ptr<const Plan> plan;
};

/// The ways that work under the present settings, the best first; there may be none. The first call for a shape runs
/// them to find out, and overwrites the result. The reference lasts until the next call.
const std::vector<ConvChoice>& conv_choices(const ConvTask& task);

/// A choice with all the memory that it needs, so that a graph can record it.
class ConvRun {
 public:
  ConvRun(const ConvTask& task, const ConvChoice& choice, Workspace& workspace);
  cudnnStatus_t queue() const;

 private:
  const ConvTask& task_;
  const ConvChoice& choice_;
  Workspace& workspace_;
  ConvRoles<Array> arrays_;  // as cuDNN takes them
  Array bias_;
  std::byte* scratch_;
};

/// Adds the bias and takes the ReLU, as far as `done` leaves those undone.
void finish_convolution(const ConvTask& task, ConvTail done, Workspace& workspace);

}  // namespace ebb::detail::cuda::dnn
