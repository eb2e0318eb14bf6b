#pragma once

// What the recurrent layers and their cells share.

#include <ebb/nn/recurrent.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail {

Cell cell_for(nn::Nonlinearity nonlinearity);

/// "RNN", "GRU" or "LSTM".
std::string_view layer_name(Cell cell);

/// A first weight of [gates × hidden, columns], or with no columns a bias.
Tensor initial_recurrent(Cell cell, int64_t hidden_size, std::optional<int64_t> columns);

/// h and c, each of `shape` or undefined for zeros, side by side along the last dimension.
Tensor joined_state(Cell cell, const Tensors& parts, const Shape& shape, const Tensor& weight);

struct RecurrenceResult {
  Tensor outputs;  // each step's h. Past the end of a sequence they mean nothing
  Tensor last;     // the joined state
};

/// One layer in one direction, for `inputs` [steps, batch, features].
RecurrenceResult run_recurrence(const Recurrent& recurrent, const Tensor& inputs, const nn::RecurrentWeights& weights,
                                const Tensor& initial, const Tensor& lengths);

}  // namespace ebb::detail
