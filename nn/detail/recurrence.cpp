#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/detail/init.hpp>
#include <ebb/nn/detail/recurrence.hpp>
#include <ebb/nn/linear.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/ops/fused.hpp>
#include <ebb/tensor/rearranging.hpp>

namespace ebb::detail {

Cell cell_for(nn::Nonlinearity nonlinearity) {
  if (nonlinearity == nn::Nonlinearity::tanh) return Cell::tanh;
  check(nonlinearity == nn::Nonlinearity::relu, "RNN", "the nonlinearity must be tanh or relu");
  return Cell::relu;
}

std::string_view layer_name(Cell cell) {
  if (cell == Cell::lstm) return "LSTM";
  return cell == Cell::gru ? "GRU" : "RNN";
}

Tensor initial_recurrent(Cell cell, int64_t hidden_size, std::optional<int64_t> columns) {
  check(hidden_size > 0 && columns.value_or(1) > 0, layer_name(cell), "the input and hidden sizes must be positive");
  check_shape(layer_name(cell), {gates_of(cell), hidden_size});
  Shape shape{gates_of(cell) * hidden_size};
  if (columns) shape.push_back(*columns);
  return default_init(shape, hidden_size);
}

Tensor joined_state(Cell cell, const Tensors& parts, const Shape& shape, const Tensor& weight) {
  Tensors filled;
  for (const Tensor& part : parts) {
    check_shape_of(layer_name(cell), "initial state", part, shape);
    if (part.defined()) check_same_downcast_dtype(layer_name(cell), part, weight);
    filled.push_back(part.defined() ? part : zeros(shape, {weight.dtype(), weight.device()}));
  }
  return filled.size() == 1 ? filled[0] : cat(filled, -1);
}

namespace {

Tensor all_states(const Recurrent& recurrent, const Tensor& inputs, const nn::RecurrentWeights& weights,
                  const Tensor& initial, const Tensor& lengths) {
  const std::string_view op = layer_name(recurrent.cell);
  check(inputs.size(2) == weights.weight_ih.size(1), op, "expected inputs of ", weights.weight_ih.size(1),
        " features, got ", inputs.size(2));
  check_same_downcast_dtype(op, inputs, weights.weight_ih);
  // The projection is reordered in place of its weight, which can then stay prepared.
  const auto ordered = [&](const Tensor& gates, int64_t dim) {
    if (weights.gate_order.empty() || !gates.defined()) return gates;
    const Tensors given = chunk(gates, weights.gate_order.size(), dim);
    Tensors parts;
    for (const int64_t place : weights.gate_order) parts.push_back(given[place]);
    return cat(parts, dim);
  };
  const Tensor projected = nn::linear(inputs, weights.weight_ih, weights.bias_ih);
  if (inputs.size(1) == 0) return projected.slice(2, 0, initial.size(1)) + initial;
  return recur(recurrent,
               {ordered(projected, 2), ordered(weights.weight_hh, 0), ordered(weights.bias_hh, 0), initial, lengths});
}

}  // namespace

RecurrenceResult run_recurrence(const Recurrent& recurrent, const Tensor& inputs, const nn::RecurrentWeights& weights,
                                const Tensor& initial, const Tensor& lengths) {
  const auto run = [&] {
    const Tensor states = all_states(recurrent, inputs, weights, initial, lengths);
    return Tensors{recurrent.cell == Cell::lstm ? states.slice(2, 0, weights.weight_hh.size(1)) : states,
                   states[recurrent.backwards ? 0 : -1]};
  };
  constexpr std::array<std::string_view, 4> kOps{"rnn_tanh", "rnn_relu", "gru", "lstm"};
  const auto& [weight_ih, weight_hh, bias_ih, bias_hh, gate_order] = weights;
  const Tensors results = is_tracing_graph()
                              ? trace_as(kOps.at(static_cast<size_t>(recurrent.cell)),
                                         {inputs, weight_ih, weight_hh, bias_ih, bias_hh, initial, lengths},
                                         {{"reverse", recurrent.backwards}, {"gate_order", gate_order}}, run)
                              : run();
  return {results[0], results[1]};
}

}  // namespace ebb::detail
