#pragma once

#include <ebb/tensor/dtype.hpp>

namespace ebb::detail::cpu {

/// Converts a contiguous run, as convert() does each element.
using ConvertRun = void (*)(const void* source, void* destination, int64_t count);
ConvertRun converter(DType from, DType to);

}  // namespace ebb::detail::cpu
