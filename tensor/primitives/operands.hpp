#pragma once

// What the kernels of every backend work with.

#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/range.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail {

struct Chain;

/// Operands in a primitive's order. Absent ones are null.
using ArrayList = std::span<const Array* const>;

/// What a backend runs.
struct Job {
  const Primitive& primitive;
  ArrayList inputs;
  ArrayList outputs;
  /// Runs after the primitive, which may be a Movement. Its sources end the inputs, and its results the outputs.
  const Chain* chain = nullptr;
};

/// Work on a kernel's dense first result, for the moment when a stretch of it is complete and still in the cache.
class Epilogue {
 public:
  virtual ~Epilogue() = default;
  virtual void run(Range positions) const = 0;
  /// On as many threads as that is worth.
  virtual void run_all() const = 0;
};

struct Operands {
  std::array<const Array*, 6> in{};
  std::array<const Array*, 6> out{};
  const Epilogue* epilogue = nullptr;
};

/// Where Gemm and Conv find a weight that has been packed for them.
inline constexpr size_t kPackedInput = 3;

Operands operands_of(ArrayList inputs, ArrayList outputs);

/// Where parameter_operands() puts the master, however many moments there are.
inline constexpr size_t kMasterOutput = 2 + kMaxMoments;

/// How many parameters an OptimizerStep has.
size_t parameter_count(const Job& step);
/// One parameter's share of it: (hyperparameters, gradient) -> (parameter, step count, moments...), and a half's
/// master.
Operands parameter_operands(const Job& step, size_t parameter);

/// An uninitialized dense array in the workspace.
inline Array reserve_array(Workspace& workspace, DType dtype, const Shape& shape, const Dims& order) {
  return {workspace.reserve<std::byte>(product(shape) * element_size(dtype)), dtype, shape,
          dense_strides(shape, order)};
}

}  // namespace ebb::detail
