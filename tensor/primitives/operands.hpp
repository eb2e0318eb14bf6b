#pragma once

// What the kernels of every backend work with.

#include <ebb/tensor/core/array.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/range.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail {

/// Work on a kernel's dense first result, for the moment when a stretch of it is complete and still in the cache.
class Epilogue {
 public:
  virtual ~Epilogue() = default;
  virtual void run(Range positions) const = 0;
  /// On as many threads as that is worth.
  virtual void run_all() const = 0;
};

/// The arrays of one run of a primitive, which the caller owns.
struct Operands {
  const Array& operator[](Input input) const { return *inputs[input.index]; }
  const Array& operator[](Output output) const { return *outputs[output.index]; }
  const Array* operator[](OptionalInput input) const {
    return input.index < inputs.size() ? inputs[input.index] : nullptr;
  }
  const Array* operator[](OptionalOutput output) const {
    return output.index < outputs.size() ? outputs[output.index] : nullptr;
  }

  ArrayList inputs{}, outputs{};
  const Epilogue* epilogue = nullptr;
};

/// What a backend runs.
struct Job {
  const Primitive& primitive;
  Operands operands;
  /// Runs on the primitive's result. Its sources end the inputs, and its results the outputs.
  const Chain* epilogue = nullptr;
};

/// How to bring a weight into another form.
struct Preparation {
  Primitive primitive;        // a Copy, or a backend's HostCode from the source to the result
  Array result;               // dense, and without an address
  int64_t format = 0;         // tells one backend's HostCodes apart
  bool saves_little = false;  // so that it is worth only a little memory
};

/// A kernel takes the result of the preparation as one more input, and gives the same bits with it.
struct Packing {
  Input source;
  OptionalInput packed;
  Preparation preparation;
  /// The preparation, and the kernel with or without it, take the source in any layout. So no copy need be kept.
  bool takes_any_layout = false;
};

/// One parameter's share of an OptimizerStep. The step's inputs are the hyperparameters and then each gradient. Its
/// outputs are, for each parameter in turn, the other members that are not null.
struct ParameterUpdate {
  static size_t count(const Operands& step) { return step.inputs.size() - 1; }
  static ParameterUpdate at(const Operands& step, size_t index);

  const Array* gradient;
  const Array* parameter;
  const Array* step_count;                        // i64
  std::array<const Array*, kMaxMoments> moments;  // in one layout with the master
  /// Either all parameters of a step are halves or none is. A half has f32 moments and an f32 master, which holds the
  /// digits that it lacks. Where that no longer rounds to the parameter, the parameter has been written to, and wins.
  const Array* master;
};

/// An uninitialized dense array in the workspace.
inline Array reserve_array(Workspace& workspace, DType dtype, const Shape& shape, const Dims& order) {
  return {workspace.reserve_bytes(product(shape) * element_size(dtype)), dtype, shape, dense_strides(shape, order)};
}

}  // namespace ebb::detail
