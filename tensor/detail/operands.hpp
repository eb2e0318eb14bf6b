#pragma once

// What the kernels of every backend work with.

#include <ebb/tensor/detail/array.hpp>
#include <ebb/tensor/detail/backend.hpp>
#include <ebb/tensor/detail/primitives.hpp>

namespace ebb::detail {

struct TensorList;

/// A primitive's operands, in its order. Absent ones are null.
struct Operands {
  std::array<const Array*, 6> in{};
  std::array<const Array*, 5> out{};
};

Operands operands_of(TensorList inputs, TensorList outputs);

/// How many parameters an OptimizerStep has.
size_t parameter_count(const Call& step);
/// One parameter's share of it: (pace, gradient) -> (parameter, step count, moments...).
Operands parameter_operands(const Call& step, size_t parameter);

/// An uninitialized dense array in the workspace.
inline Array reserve_array(Workspace& workspace, DType dtype, const Shape& shape, const Dims& order) {
  return {workspace.reserve<std::byte>(product(shape) * element_size(dtype)), dtype, shape,
          dense_strides(shape, order)};
}

}  // namespace ebb::detail
