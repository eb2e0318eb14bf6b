#pragma once

#include "gpu/compare.hpp"

namespace ebb::test {

inline constexpr Device kGpu = Device::cuda;
using AllowTf32 = Setting<cuda::set_allow_tf32>;

}  // namespace ebb::test
