#pragma once

#include <ebb/tensor/primitives/operands.hpp>

namespace ebb::detail::cpu {

using WideKernel = void (*)(const Primitive& primitive, const Operands& operands, Workspace& workspace);

/// Runs a kernel on wider copies of the operands whose dtype it lacks, and rounds the results once. A large job goes in
/// parts where it can, so that the copies stay small.
void run_on_wide_copies(const Job& job, Workspace& workspace, WideKernel kernel);

}  // namespace ebb::detail::cpu
