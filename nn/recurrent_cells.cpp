#include <ebb/nn/detail/recurrence.hpp>
#include <ebb/nn/recurrent_cells.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/rearranging.hpp>

namespace ebb::nn {

using namespace detail;

RecurrentCell::RecurrentCell(Cell cell, int64_t input_size, int64_t hidden_size, bool bias)
    : HookedModule(Arguments::several),
      weight_ih(add_parameter("weight_ih", initial_recurrent(cell, hidden_size, input_size))),
      weight_hh(add_parameter("weight_hh", initial_recurrent(cell, hidden_size, hidden_size))),
      bias_ih(add_parameter("bias_ih", bias ? initial_recurrent(cell, hidden_size, {}) : Tensor())),
      bias_hh(add_parameter("bias_hh", bias ? initial_recurrent(cell, hidden_size, {}) : Tensor())),
      cell_(cell) {}

Tensors RecurrentCell::advance(const Tensor& input, const Tensors& state) const {
  Tensors next;
  const Tensor h = hooked([&](const Tensor& x) { return (next = next_state(x, state))[0]; }, input);
  next.resize(state.size());
  next[0] = h;
  return next;
}

Tensors RecurrentCell::next_state(const Tensor& input, const Tensors& state) const {
  check(input.dim() == 1 || input.dim() == 2, layer_name(cell_),
        "a cell takes [batch, features] or [features], got shape ", input.shape());
  Shape shape = input.shape();
  shape[-1] = weight_hh.size(1);
  const Tensor before = joined_state(cell_, state, shape, weight_hh);
  const auto batched = [](const Tensor& tensor) { return tensor.dim() == 1 ? tensor.unsqueeze(0) : tensor; };
  const Tensor after = run_recurrence({cell_, false}, batched(input).unsqueeze(0),
                                      {weight_ih, weight_hh, bias_ih, bias_hh}, batched(before), {})
                           .last;
  return chunk(after.reshape(before.shape()), states_of(cell_), -1);
}

RNNCell::RNNCell(int64_t input_size, int64_t hidden_size, const RNNCellOptions& options)
    : RecurrentCell(cell_for(options.nonlinearity), input_size, hidden_size, options.bias) {}

GRUCell::GRUCell(int64_t input_size, int64_t hidden_size, const CellOptions& options)
    : RecurrentCell(Cell::gru, input_size, hidden_size, options.bias) {}

LSTMCell::LSTMCell(int64_t input_size, int64_t hidden_size, const CellOptions& options)
    : RecurrentCell(Cell::lstm, input_size, hidden_size, options.bias) {}

LSTMState LSTMCell::operator()(const Tensor& input, const LSTMState& state) const {
  const Tensors next = advance(input, {state.h, state.c});
  return {next[0], next[1]};
}

}  // namespace ebb::nn
