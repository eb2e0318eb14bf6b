#include <ebb/tensor/autocast.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/fused.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/ops/squares.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::detail {
namespace {

Tensor dense(const Tensor& operand, DType dtype) {
  return operand.defined() ? operand.to(dtype).contiguous() : operand;
}

Tensor next_state(Cell cell, const Tensor& from_input, const Tensor& from_hidden, const Tensor& state) {
  if (cell == Cell::tanh) return tanh(from_input + from_hidden);
  if (cell == Cell::relu) return relu(from_input + from_hidden);
  const Tensors x = chunk(from_input, gates_of(cell), 1);
  const Tensors h = chunk(from_hidden, gates_of(cell), 1);
  const auto gate = [&](size_t i) { return sigmoid(x[i] + h[i]); };
  if (cell == Cell::gru) {
    const Tensor n = tanh(x[2] + gate(0) * h[2]);
    return n + gate(1) * (state - n);
  }
  const Tensor c = gate(1) * chunk(state, 2, 1)[1] + gate(0) * tanh(x[2] + h[2]);
  return cat({gate(3) * tanh(c), c}, 1);
}

Tensor statistics_of(const Norm& primitive, const Tensor& source) {
  const Tensor wide = source.to(widest_float(source.device()));
  const Tensor average = mean(wide, primitive.dim, {.keepdim = true});
  const Tensor centre = primitive.centers ? average : zeros_like(average);
  return stack({centre.flatten(), add_squares(wide - centre, primitive.dim, false) / source.size(primitive.dim)});
}

/// `operand` in `dtype`, or as the half that it is if the kernel takes that.
Tensor dense_or_half(const Primitive& primitive, const Tensor& operand, DType dtype) {
  const bool stays = dtype == DType::f32 && operand.defined() && is_half(operand.dtype()) &&
                     backend(operand.device()).takes_halves(primitive);
  return dense(operand, stays ? operand.dtype() : dtype);
}

Normalized normalize_as_given(const Norm& primitive, const Tensor& source, const Tensor& weight, const Tensor& bias,
                              DType dtype) {
  if (is_supported(primitive, {source, weight, bias})) return run_norm(primitive, source, weight, bias, dtype);
  const auto wide = [&](const Tensor& operand) { return dense(operand, widened(dtype)); };
  return {normalize_composed(primitive, wide(source), wide(weight), wide(bias)).to(dtype),
          statistics_of(primitive, source.detach())};
}

}  // namespace

Normalized run_norm(const Norm& primitive, const Tensor& source, const Tensor& weight, const Tensor& bias,
                    DType dtype) {
  const auto given = [&](const Tensor& operand) { return dense_or_half(primitive, operand, widened(dtype)); };
  const bool takes_halves = backend(source.device()).takes_halves(primitive);
  const Tensor values = allocate(source.shape(), takes_halves ? dtype : widened(dtype), source.device());
  const int64_t count = primitive.samples * source.size(1 - primitive.dim) / primitive.group_size;
  const Tensor statistics = allocate({2, count}, widest_float(source.device()), source.device());
  dispatch(primitive, {given(source), given(weight), given(bias)}, {values, statistics});
  return {values.to(dtype), statistics.detach()};
}

Normalized normalize(const Norm& primitive, const Tensor& source, const Tensor& weight, const Tensor& bias,
                     DType dtype) {
  if (source.dtype() != DType::f64) return normalize_as_given(primitive, source, weight, bias, dtype);
  // The kernels square f32 in f64, and have nothing wider for f64. Large values stay large enough to dwarf eps.
  const Tensor unit = maximum(safe_unit(source, primitive.dim), primitive.eps > 0 ? 1 : 0);
  const auto [values, statistics] = normalize_as_given(primitive, source / unit, weight, bias, dtype);
  const Tensor units = unit.flatten();
  return {values, stack({statistics[0] * units, statistics[1] * units * units})};
}

Tensor normalize_composed(const Norm& primitive, const Tensor& source, const Tensor& weight, const Tensor& bias) {
  const Dims dims = primitive.is_grouped() ? Dims{1, 3} : Dims{primitive.dim};
  const Tensor x =
      primitive.is_grouped()
          ? source.reshape({primitive.samples, -1, source.size(1) / primitive.group_size, primitive.group_size})
          : source;
  const auto average = [&](const Tensor& values) { return mean(values, dims, {.keepdim = true}); };
  const auto centre = [&](const Tensor& values) { return primitive.centers ? values - average(values) : values; };
  const Tensor centred = centre(centre(x));  // the second time removes the rounding of a large mean
  const Tensor squares = add_squares(centred, dims, true);
  const Tensor variance = squares / (x.numel() / squares.numel());
  Tensor result = (centred * rsqrt(variance + primitive.eps)).to(source.dtype()).reshape(source.shape());
  if (weight.defined()) result = result * weight;
  return bias.defined() ? result + bias : result;
}

Tensor recur(Recurrent primitive, const RecurrentOperands& operands) {
  const auto& [inputs, weight, bias, initial, lengths] = operands;
  const DType dtype = widened(inputs.dtype());
  const DType result = is_autocast_enabled() ? dtype : inputs.dtype();
  if (!is_supported(primitive, {inputs, weight, bias, initial, lengths})) {
    const auto wide = [&](const Tensor& operand) { return dense(operand, dtype); };
    return recur_composed(primitive,
                          {wide(inputs), wide(weight), wide(bias), wide(initial), dense(lengths, DType::i64)})
        .to(result);
  }
  primitive.in_bf16 = inputs.dtype() == DType::bf16 && backend(inputs.device()).takes_halves(primitive);
  const Tensors dense_operands{dense_or_half(primitive, inputs, dtype), dense_or_half(primitive, weight, dtype),
                               dense(bias, dtype), dense(initial, dtype), dense(lengths, DType::i64)};
  const auto sequence = [&](int64_t width) {
    return allocate({operands.inputs.size(0), operands.inputs.size(1), width}, dtype, operands.inputs.device());
  };
  const Tensor states = sequence(initial.size(1));
  const int64_t kept = is_recorded(dense_operands) ? activations_of(primitive.cell) : 0;
  dispatch(primitive, dense_operands, {states, kept > 0 ? sequence(kept * weight.size(1)) : Tensor()});
  return states.to(result);
}

Tensor recur_composed(const Recurrent& primitive, const RecurrentOperands& operands) {
  const auto& [inputs, weight, bias, initial, lengths] = operands;
  const int64_t steps = inputs.size(0);
  Tensors states(static_cast<size_t>(steps));
  Tensor state = initial;
  for (int64_t index = 0; index < steps; ++index) {
    const int64_t time = primitive.backwards ? steps - 1 - index : index;
    const Tensor from_hidden = gemm({}, state.slice(1, 0, weight.size(1)), weight.transpose(0, 1), bias);
    const Tensor next = next_state(primitive.cell, inputs[time], from_hidden, state);
    state = lengths.defined() ? where(lengths.unsqueeze(1) > time, next, state) : next;
    states[static_cast<size_t>(time)] = state;
  }
  return stack(states);
}

}  // namespace ebb::detail
