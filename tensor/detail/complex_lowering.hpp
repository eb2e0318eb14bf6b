#pragma once

#include <ebb/tensor/detail/dispatch.hpp>

namespace ebb::detail {

/// Carries out a call with complex operands as calls on their parts, or throws. So no backend knows of complex numbers.
void run_on_parts(const Call& call);

}  // namespace ebb::detail
