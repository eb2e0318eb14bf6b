#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/formulas.cuh>
#include <ebb/tensor/cuda/kernels/launch.cuh>
#include <ebb/tensor/primitives/time_loop.hpp>

namespace ebb::detail::cuda {
namespace {

template <class T>
EBB_KERNEL cell_units(const __grid_constant__ CellStep step) {
  for_each_position(step.batch * step.hidden, [&](int64_t position) {
    math::step_unit<T>(step, position / step.hidden, position % step.hidden);
  });
}

void run_cell(const CellStep& step) {
  visit_float(step.dtype,
              [&]<class T>(T) { launch("cell_units", cell_units<T>, grid_for(step.batch * step.hidden), step); });
}

constexpr StepKernels kKernels{run, run, run, run, run_cell};

}  // namespace

void run(const Recurrent& recurrent, const Operands& operands, Workspace& workspace) {
  if (!recur_persistently(recurrent, operands, workspace)) loop_over_time(recurrent, operands, kKernels, workspace);
}

void run(const RecurrentGrad& grad, const Operands& operands, Workspace& workspace) {
  if (!recur_persistently(grad, operands, workspace)) loop_over_time(grad, operands, kKernels, workspace);
}

}  // namespace ebb::detail::cuda
