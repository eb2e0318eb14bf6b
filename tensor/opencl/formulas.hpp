#pragma once

// The formulas that all backends share, as OpenCL C.

#include <ebb/tensor/primitives/primitives.hpp>
#include <string>

namespace ebb::detail::opencl {

/// The name of the OpenCL function that computes `op` from three arguments of compute_dtype().
std::string formula_name(MapOp op, DType dtype);
/// Its definition, which is empty if the operation never meets that dtype.
std::string formula_source(MapOp op, DType dtype);

/// The statements that update the variables `value` and `moment0` to `moment2` from `slope`.
struct UpdateSource {
  std::string statements;
  /// What they use under the names that Code::name_of_argument() gives.
  std::vector<double> arguments;
};

UpdateSource update_source(const OptimizerStep& step, Hyperparameters hyperparameters, int64_t step_count, DType dtype);

}  // namespace ebb::detail::opencl
