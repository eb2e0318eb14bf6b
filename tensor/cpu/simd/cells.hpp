#pragma once

#include <ebb/tensor/core/range.hpp>
#include <ebb/tensor/primitives/cell.hpp>

namespace ebb::detail::cpu {

/// One time step of some of the sequences.
using CellRows = void (*)(const CellStep& step, Range rows);

CellRows cell_kernel(DType dtype);

}  // namespace ebb::detail::cpu
