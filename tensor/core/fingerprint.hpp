#pragma once

#include <ebb/tensor/core/array.hpp>

namespace ebb::detail {

/// A number that changes, but for rare chance, with any element of an array on the CPU.
uint64_t fingerprint(const Array& array);

}  // namespace ebb::detail
