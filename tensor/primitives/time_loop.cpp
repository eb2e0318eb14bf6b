#include <ebb/tensor/primitives/time_loop.hpp>
#include <utility>

namespace ebb::detail {
namespace {

/// The matrix of one time step, or null.
std::byte* at_time(const Array* sequence, int64_t time) {
  return sequence != nullptr ? sequence->at(time * sequence->shape[1] * sequence->shape[2]) : nullptr;
}

Array matrix(std::byte* data, DType dtype, int64_t rows, int64_t columns, int64_t row_stride) {
  return {data, dtype, {rows, columns}, {row_stride, 1}};
}

/// What both directions know of the `index`th step that the forward pass takes.
CellStep step_at(const Recurrent& recurrent, int64_t index, const Array& initial, const Array* lengths,
                 const Array& states, const Array* activations) {
  const int64_t time = recurrent.backwards ? states.shape[0] - 1 - index : index;
  const int64_t previous = recurrent.backwards ? time + 1 : time - 1;
  return {.cell = recurrent.cell,
          .dtype = states.dtype,
          .batch = states.shape[1],
          .hidden = states.shape[2] / states_of(recurrent.cell),
          .time = time,
          .lengths = data_or_null<int64_t>(lengths),
          .before = index == 0 ? initial.data() : at_time(&states, previous),
          .after = at_time(&states, time),
          .activations = at_time(activations, time),
          .from_input = nullptr,
          .from_hidden = nullptr};
}

}  // namespace

CellStep forward_step(const Recurrent& recurrent, const Operands& operands, int64_t index, std::byte* from_hidden) {
  CellStep step = step_at(recurrent, index, operands[Recurrent::initial], operands[Recurrent::lengths],
                          operands[Recurrent::states], operands[Recurrent::activations]);
  step.from_input = at_time(&operands[Recurrent::inputs], step.time);
  step.from_hidden = from_hidden;
  return step;
}

CellStep backward_step(const RecurrentGrad& grad, const Operands& operands, int64_t index,
                       const std::byte* through_weight) {
  using Grad = RecurrentGrad;
  CellStep step = step_at(grad.recurrent, index, operands[Grad::initial], operands[Grad::lengths],
                          operands[Grad::states], operands[Grad::activations]);
  step.from_input = at_time(&operands[Grad::inputs_grad], step.time);
  step.from_hidden =
      operands[Grad::hidden_grad] != nullptr ? at_time(operands[Grad::hidden_grad], step.time) : step.from_input;
  step.upstream = at_time(&operands[Grad::upstream], step.time);
  step.through_weight = through_weight;
  step.carried = operands[Grad::initial_grad].data();
  return step;
}

void loop_over_time(const Recurrent& recurrent, const Operands& operands, const StepKernels& kernels,
                    Workspace& workspace) {
  const Array& weight = operands[Recurrent::weight];
  const Array& states = operands[Recurrent::states];
  const int64_t batch = states.shape[1];
  const int64_t hidden = weight.shape[1];
  const Array transposed{weight.data(), weight.dtype, {hidden, weight.shape[0]}, {1, hidden}};
  const Array from_hidden = reserve_array(workspace, states.dtype, {batch, weight.shape[0]}, {0, 1});
  const DType given = operands[Recurrent::inputs].dtype;
  const Array wide =
      given == states.dtype ? Array() : reserve_array(workspace, states.dtype, from_hidden.shape, {0, 1});
  for (int64_t index = 0; index < states.shape[0]; ++index) {
    CellStep step = forward_step(recurrent, operands, index, from_hidden.data());
    if (given != states.dtype) {
      const Array narrow =
          matrix(std::exchange(step.from_input, wide.data()), given, batch, wide.shape[1], wide.shape[1]);
      kernels.copy({}, {{&narrow}, {&wide}}, workspace);
    }
    const Array h = matrix(const_cast<std::byte*>(step.before), states.dtype, batch, hidden, states.shape[2]);
    Workspace scratch(workspace.owner());
    kernels.gemm({}, {{&h, &transposed, operands[Recurrent::bias]}, {&from_hidden}}, scratch);
    kernels.cell(step);
  }
}

void loop_over_time(const RecurrentGrad& grad, const Operands& operands, const StepKernels& kernels,
                    Workspace& workspace) {
  const Array& weight = operands[RecurrentGrad::weight];
  const Array& carried = operands[RecurrentGrad::initial_grad];
  const int64_t batch = carried.shape[0];
  const int64_t hidden = weight.shape[1];
  const Array through_weight = reserve_array(workspace, carried.dtype, {batch, hidden}, {0, 1});
  for (const Array* total : {&carried, &through_weight}) kernels.fill({0}, {{}, {total}}, workspace);
  for (int64_t index = operands[RecurrentGrad::states].shape[0] - 1; index >= 0; --index) {
    const CellStep step = backward_step(grad, operands, index, through_weight.data());
    kernels.cell(step);
    const Array from_hidden = matrix(step.from_hidden, carried.dtype, batch, weight.shape[0], weight.shape[0]);
    Workspace scratch(workspace.owner());
    kernels.gemm({}, {{&from_hidden, &weight}, {&through_weight}}, scratch);
  }
  const Array h = matrix(carried.data(), carried.dtype, batch, hidden, carried.shape[1]);
  kernels.map({MapOp::add, carried.dtype}, {{&h, &through_weight}, {&h}}, workspace);
}

}  // namespace ebb::detail
