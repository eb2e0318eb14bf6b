#include <ebb/tensor/opencl/kernels.hpp>
#include <ebb/tensor/opencl/launch.hpp>
#include <ebb/tensor/primitives/gemm_plan.hpp>
#include <ebb/tensor/primitives/linalg_routines.hpp>

namespace ebb::detail::opencl {
namespace {

using routine::Lu;
using routine::LuSolve;

/// Each element of a line has a whole row's work, so each gets a member if it can.
Teams matrix_teams(int64_t lines, int64_t n) {
  Teams teams(lines, n, Teams::Lie::along);
  while (teams.size < std::min(n, context().device.group_size)) teams.size *= 2;
  return teams;
}

void factor_matrices(const Operands& operands) {
  const Array& matrices = operands[Lu::factors];
  const int64_t n = matrices.shape[-1];
  Launch("lu")
      .computes_in(matrices.dtype)
      .array("matrices", matrices)
      .array("pivots", operands[Lu::pivots])
      .array("status", operands[Lu::status])
      .in_teams(matrix_teams(matrices.numel() / (n * n), n));
}

void solve_factored(bool is_transposed, const Operands& operands) {
  const Array factors = as_multiplied(operands[LuSolve::factors], is_transposed);
  const Array& pivots = operands[LuSolve::pivots];
  const Array& x = operands[LuSolve::x];
  Loop batch;
  for (int64_t dim = x.rank() - 3; dim >= 0; --dim)
    batch.nest(x.shape[dim], {factors.strides[dim], pivots.strides[dim]});
  Launch("lu_solve")
      .computes_in(x.dtype)
      .array("factors", factors)
      .array("pivots", pivots)
      .array("x", x)
      .walk("batch", batch)
      .index("row_stride", factors.strides[-2])
      .index("column_stride", factors.strides[-1])
      .index("columns", x.shape[-1])
      .index("transposed", int{is_transposed})
      .in_teams(matrix_teams(x.numel() / x.shape[-2], x.shape[-2]));
}

}  // namespace

void run(const Linalg& linalg, const Operands& operands, Workspace& /*workspace*/) {
  check(linalg.on_device != DeviceRoutine::none, linalg.name, "only the CPU runs this primitive");
  copy(*operands.inputs.front(), *operands.outputs.front());  // which each routine then works on in place
  if (linalg.on_device == DeviceRoutine::lu) factor_matrices(operands);
  if (linalg.on_device == DeviceRoutine::lu_solve) solve_factored(linalg.transposed, operands);
}

}  // namespace ebb::detail::opencl
