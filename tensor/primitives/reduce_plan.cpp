#include <ebb/tensor/primitives/reduce_plan.hpp>

namespace ebb::detail {

ReducePlan::ReducePlan(const Reduce& reduce, const Array& source) {
  Shape kept_shape = source.shape;
  for (int64_t dim = 0; dim < source.rank(); ++dim) {
    if (reduce.dims.contains(dim)) kept_shape[dim] = 1;
  }
  kept = Loop(kept_shape, source.order(), {source.strides, contiguous_strides(kept_shape)});
  const bool finds_position = reduce.op == ReduceOp::argmax || reduce.op == ReduceOp::argmin;
  const Dims order = finds_position ? row_major_order(source.rank()) : source.order();
  for (int64_t i = order.size() - 1; i >= 0; --i) {
    if (reduce.dims.contains(order[i])) reduced.nest(source.shape[order[i]], {source.strides[order[i]]});
  }
}

}  // namespace ebb::detail
