#pragma once

#include <ebb/tensor/detail/cell.hpp>
#include <ebb/tensor/detail/range.hpp>

namespace ebb::detail::cpu {

/// One time step of some of the sequences.
using CellRows = void (*)(const CellStep& step, Range rows);

CellRows cell_kernel(DType dtype);

}  // namespace ebb::detail::cpu
