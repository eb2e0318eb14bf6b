#pragma once

// The loops over time of Recurrent and RecurrentGrad, for any backend: at each step, one product and one cell kernel.

#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail {

/// The cell's work in the `index`th step that the forward pass takes. The last argument holds a step's product.
CellStep forward_step(const Recurrent& recurrent, const Operands& operands, int64_t index, std::byte* from_hidden);
CellStep backward_step(const RecurrentGrad& grad, const Operands& operands, int64_t index,
                       const std::byte* through_weight);

struct StepKernels {
  void (*fill)(const Fill&, const Operands&, Workspace&);
  void (*copy)(const Copy&, const Operands&, Workspace&);
  void (*map)(const Map&, const Operands&, Workspace&);
  void (*gemm)(const Gemm&, const Operands&, Workspace&);
  void (*cell)(const CellStep&);
};

void loop_over_time(const Recurrent& recurrent, const Operands& operands, const StepKernels& kernels,
                    Workspace& workspace);
void loop_over_time(const RecurrentGrad& grad, const Operands& operands, const StepKernels& kernels,
                    Workspace& workspace);

}  // namespace ebb::detail
