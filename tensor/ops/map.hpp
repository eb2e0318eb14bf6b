#pragma once

#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/primitives/map_ops.hpp>

namespace ebb::detail {

/// The dtype that the operands promote to.
DType result_dtype(std::span<const Operand> operands);

/// Promotes and broadcasts the operands, and dispatches the Map.
Tensor map(MapOp op, std::initializer_list<Operand> operands);

/// `target = op(target, other)`, in place.
const Tensor& map_in_place(MapOp op, const Tensor& target, const Operand& other);

}  // namespace ebb::detail
