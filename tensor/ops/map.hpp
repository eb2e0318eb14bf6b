#pragma once

#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/primitives/map_ops.hpp>

namespace ebb::detail {

/// The dtype that the operands promote to.
DType result_dtype(std::span<const Operand> operands);

/// Promotes and broadcasts the operands, and dispatches the Map.
Tensor map(MapOp op, std::initializer_list<Operand> operands);

/// The same with a result in `dtype`. Halves count as f32, but are not copied to it where the backend can do without.
Tensor map_as(DType dtype, MapOp op, std::initializer_list<Operand> operands);

/// As map(), for a first operand that the caller has just made and needs no more. The result takes its place if it can.
Tensor map_onto(MapOp op, const Tensor& own, std::initializer_list<Operand> others = {});

/// The quickest operation that raises real numbers to this power.
inline MapOp power_op(double power) {
  return power >= -3 && power <= 3 && power == static_cast<int>(power) ? MapOp::whole_pow : MapOp::pow;
}

/// `target = op(target, other)`, in place.
const Tensor& map_in_place(MapOp op, const Tensor& target, const Operand& other);

}  // namespace ebb::detail
