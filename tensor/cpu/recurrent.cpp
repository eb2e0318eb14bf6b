#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/parallel.hpp>
#include <ebb/tensor/cpu/simd/cells.hpp>
#include <ebb/tensor/detail/time_loop.hpp>

namespace ebb::detail::cpu {
namespace {

void run_cell(const CellStep& step) {
  const CellRows kernel = cell_kernel(step.dtype);
  const int64_t cycles = 2 * step.batch * step.hidden * gates_of(step.cell);
  parallel_for(step.batch, threads_for(cycles, step.batch), [&](Range rows, int) { kernel(step, rows); });
}

constexpr StepKernels kKernels{run, run, run, run_cell};

}  // namespace

void run(const Recurrent& recurrent, const Operands& operands, Workspace& workspace) {
  loop_over_time(recurrent, operands, kKernels, workspace);
}

void run(const RecurrentGrad& grad, const Operands& operands, Workspace& workspace) {
  loop_over_time(grad, operands, kKernels, workspace);
}

}  // namespace ebb::detail::cpu
