#include <algorithm>
#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/detail/recurrence.hpp>
#include <ebb/nn/dropout.hpp>
#include <ebb/nn/recurrent.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/rearranging.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

/// `steps` is [steps, batch, features]. Lengths on a GPU are not read: there, those out of range are clamped.
Tensor checked_lengths(std::string_view op, const Tensor& lengths, const Tensor& steps) {
  if (!lengths.defined()) return lengths;
  check(!is_floating_point(lengths.dtype()) && lengths.dtype() != DType::boolean, op,
        "the lengths must be integers, got ", lengths.dtype());
  check_shape_of(op, "lengths", lengths, {steps.size(1)});
  if (lengths.device() == Device::cpu) {
    require(all((lengths >= 0) & (lengths <= steps.size(0))), op,
            join({"the lengths must be from 0 to the ", steps.size(0), " steps"}));
  }
  return lengths.to(DType::i64).to(steps.device());
}

Tensor zero_past_ends(const Tensor& steps, const Tensor& lengths) {
  if (!lengths.defined()) return steps;
  const Tensor times = arange(steps.size(0), {.device = steps.device()}).unsqueeze(1);
  return where((times < lengths).unsqueeze(2), steps, 0);
}

}  // namespace

LSTMOutput recurrence(RecurrentKind kind, const Tensor& input, const RecurrentWeights& weights,
                      const RecurrenceOptions& options) {
  const Cell cell = std::array{Cell::tanh, Cell::relu, Cell::gru, Cell::lstm}.at(static_cast<size_t>(kind));
  const std::string_view op = layer_name(cell);
  check(input.dim() == 3 && input.size(0) > 0, op, "expected [steps, batch, features] with steps, got shape ",
        input.shape());
  check(weights.weight_hh.dim() == 2 && weights.weight_hh.numel() > 0, op, "weight_hh has shape ",
        weights.weight_hh.shape());
  check_floating_point(op, weights.weight_hh.dtype());
  const int64_t hidden = weights.weight_hh.size(1);
  const int64_t rows = gates_of(cell) * hidden;
  check_shape_of(op, "weight_ih", weights.weight_ih, {rows, input.size(2)});
  check_shape_of(op, "weight_hh", weights.weight_hh, {rows, hidden});
  check_shape_of(op, "bias_ih", weights.bias_ih, {rows});
  check_shape_of(op, "bias_hh", weights.bias_hh, {rows});
  check(weights.gate_order.empty() || std::ranges::is_permutation(weights.gate_order, row_major_order(gates_of(cell))),
        op, "gate_order must list each of the ", gates_of(cell), " gates once, got ", weights.gate_order);
  check(cell == Cell::lstm || !options.state.c.defined(), op, "only an LSTM has a cell state");

  const Tensor ends = checked_lengths(op, options.lengths, input);
  const Tensors parts = cell == Cell::lstm ? Tensors{options.state.h, options.state.c} : Tensors{options.state.h};
  const Tensor initial = joined_state(cell, parts, {input.size(1), hidden}, weights.weight_hh);
  const auto [outputs, last] =
      run_recurrence({cell, options.reverse}, zero_past_ends(input, ends), weights, initial, ends);
  return {zero_past_ends(outputs, ends),
          {last.slice(1, 0, hidden), cell == Cell::lstm ? last.slice(1, hidden) : Tensor()}};
}

RecurrentLayers::RecurrentLayers(Cell cell, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : HookedModule(Arguments::several), cell_(cell), options_(options) {
  check(options.num_layers > 0, layer_name(cell), "num_layers must be positive, got ", options.num_layers);
  check_probability(layer_name(cell), options.dropout);
  const int64_t directions = options.bidirectional ? 2 : 1;
  for (int64_t i = 0; i < options.num_layers * directions; ++i) {
    const auto parameter = [&](const char* name, std::optional<int64_t> columns) {
      return &add_parameter(join({name, "_l", i / directions, i % directions == 1 ? "_reverse" : ""}),
                            columns || options.bias ? initial_recurrent(cell, hidden_size, columns) : Tensor());
    };
    weights_.push_back({parameter("weight_ih", i < directions ? input_size : directions * hidden_size),
                        parameter("weight_hh", hidden_size), parameter("bias_ih", {}), parameter("bias_hh", {})});
  }
}

Tensors RecurrentLayers::run(const Tensor& input, const Tensors& state, const Tensor& lengths) const {
  Tensors results;
  const Tensor output = hooked([&](const Tensor& x) { return (results = run_layers(x, state, lengths))[0]; }, input);
  results.resize(1 + state.size());
  results[0] = output;
  return results;
}

Tensors RecurrentLayers::run_layers(const Tensor& input, const Tensors& state, const Tensor& lengths) const {
  const std::string_view op = layer_name(cell_);
  check(input.dim() == 2 || input.dim() == 3, op, "expected a batch of sequences or one sequence, got shape ",
        input.shape());
  const bool is_batched = input.dim() == 3;
  const bool swaps = is_batched && options_.batch_first;
  Tensor steps = is_batched ? input.transpose(0, swaps ? 1 : 0) : input.unsqueeze(1);
  check(steps.size(0) > 0, op, "the sequences of shape ", input.shape(), " have no steps");
  const Tensor ends = checked_lengths(op, lengths, steps);
  steps = zero_past_ends(steps, ends);

  const Tensor& first_weight = *weights_[0][1];
  const int64_t hidden = first_weight.size(1);
  Shape shape{std::ssize(weights_), steps.size(1), hidden};
  if (!is_batched) shape.erase(1);
  const Tensor joined = joined_state(cell_, state, shape, first_weight);
  const Tensor initial = is_batched ? joined : joined.unsqueeze(1);

  Tensors finals;
  for (int64_t layer = 0; layer < options_.num_layers; ++layer) {
    if (layer > 0) steps = dropout(steps, {options_.dropout, is_training()});
    Tensors outputs;
    for (int64_t direction = 0; direction < std::ssize(weights_) / options_.num_layers; ++direction) {
      const bool backwards = direction == 1;
      const auto [w_ih, w_hh, b_ih, b_hh] = weights_[finals.size()];
      const auto [output, last] =
          run_recurrence({cell_, backwards}, steps, {*w_ih, *w_hh, *b_ih, *b_hh}, initial[std::ssize(finals)], ends);
      finals.push_back(last);
      outputs.push_back(output);
    }
    steps = options_.bidirectional ? cat(outputs, 2) : outputs[0];
  }
  steps = zero_past_ends(steps, ends);
  Tensors results = chunk(stack(finals).reshape(joined.shape()), states_of(cell_), -1);
  results.insert(results.begin(), is_batched ? steps.transpose(0, swaps ? 1 : 0) : steps.squeeze(1));
  return results;
}

RNN::RNN(int64_t input_size, int64_t hidden_size, const RNNOptions& options)
    : RecurrentLayers(cell_for(options.nonlinearity), input_size, hidden_size,
                      {options.num_layers, options.bias, options.batch_first, options.dropout, options.bidirectional}) {
}

GRU::GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : RecurrentLayers(Cell::gru, input_size, hidden_size, options) {}

LSTM::LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options)
    : RecurrentLayers(Cell::lstm, input_size, hidden_size, options) {}

RNNOutput RNN::operator()(const Tensor& input, const Tensor& h_0, const Tensor& lengths) const {
  const Tensors results = run(input, {h_0}, lengths);
  return {results[0], results[1]};
}

RNNOutput GRU::operator()(const Tensor& input, const Tensor& h_0, const Tensor& lengths) const {
  const Tensors results = run(input, {h_0}, lengths);
  return {results[0], results[1]};
}

LSTMOutput LSTM::operator()(const Tensor& input, const LSTMState& state, const Tensor& lengths) const {
  const Tensors results = run(input, {state.h, state.c}, lengths);
  return {results[0], {results[1], results[2]}};
}

}  // namespace ebb::nn
