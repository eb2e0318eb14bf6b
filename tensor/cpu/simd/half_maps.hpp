#pragma once

#include <ebb/tensor/cpu/simd/elementwise.hpp>

namespace ebb::detail::cpu {

/// For Half and BFloat16. Only the formulas that are so short that staging would take longer have one, and for the
/// others it is null. It gives the bits that the kernel for float would, once rounded.
template <class S>
MapRun<S> half_map_kernel(MapOp op);

}  // namespace ebb::detail::cpu
