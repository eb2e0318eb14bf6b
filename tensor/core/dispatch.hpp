#pragma once

#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/core/tensor_list.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail {

/// One run of a primitive.
struct Call {
  const Primitive& primitive;
  TensorList inputs;
  TensorList outputs;

  const Tensor& operator[](Input input) const { return inputs[input.index]; }
  const Tensor& operator[](Output output) const { return outputs[output.index]; }
};

enum class Write : uint8_t {
  fresh,     // the outputs are new, and join the graph if an input is in one
  in_place,  // the outputs exist already. Within a graph there is only one, whose old values no rule may read
};

/// The one way to a backend, and the one place where autograd learns of an operation.
void dispatch(const Primitive& primitive, TensorList inputs, TensorList outputs, Write write = Write::fresh);

/// Whether the backend of the first input has a kernel for a fused primitive. If not, its composed form must run.
bool is_supported(const Primitive& primitive, TensorList inputs);

/// Whether the backend packs a weight of this call straight from any layout.
bool packs_any_layout(const Call& call);

/// Carries out a call with complex operands as calls on their parts, or throws. So no backend knows of complex numbers.
/// It is composed of operations, and is defined among them.
void run_on_parts(const Call& call);

/// Throws "op: message" unless the one element of `condition` holds. Unlike a check of item(), a frozen step repeats
/// it.
void require(const Tensor& condition, std::string_view op, std::string message);

[[noreturn]] void fail_devices(std::string_view op, TensorList operands);

/// Whether an operation on `inputs` would be recorded for backward().
bool is_recorded(TensorList inputs);

}  // namespace ebb::detail
