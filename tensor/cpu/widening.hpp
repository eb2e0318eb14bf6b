#pragma once

#include <ebb/tensor/cpu/kernels.hpp>

namespace ebb::detail::cpu {

using WideKernel = void (*)(const Primitive& primitive, const Operands& operands, Workspace& workspace);

void run_on_wide_copies(const Primitive& primitive, const Operands& operands, Workspace& workspace, WideKernel kernel);

/// Runs the kernel on f32 copies of halves, or on i32 copies of a product's bytes, and rounds the results once. Where
/// the job can be cut, it goes in parts that stay in the cache.
template <class P>
void run_widened(const P& primitive, const Operands& operands, Workspace& workspace) {
  run_on_wide_copies(
      primitive, operands, workspace,
      [](const Primitive& own, const Operands& wide, Workspace& scratch) { run(std::get<P>(own), wide, scratch); });
}

}  // namespace ebb::detail::cpu
