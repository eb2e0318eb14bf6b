#pragma once

// One time step of the recurrent layers.

#include <ebb/nn/module.hpp>
#include <ebb/nn/nonlinearity.hpp>

namespace ebb::detail {
enum class Cell : uint8_t;
}

namespace ebb::nn {

/// The hidden state and the cell state.
struct LSTMState {
  Tensor h, c;
};

/// For GRUCell and LSTMCell.
struct CellOptions {
  bool bias = true;
};

/// For RNNCell.
struct RNNCellOptions {
  bool bias = true;
  Nonlinearity nonlinearity = Nonlinearity::tanh;
};

/// The base of the cells. The rows of their weights go r, z, n for a GRU, and i, f, g, o for an LSTM.
class RecurrentCell : public HookedModule {
 public:
  /// [gates × hidden, input_size], [gates × hidden, hidden], and two of [gates × hidden] or undefined.
  const Tensor& weight_ih;
  const Tensor& weight_hh;
  const Tensor& bias_ih;
  const Tensor& bias_hh;

 protected:
  RecurrentCell(detail::Cell cell, int64_t input_size, int64_t hidden_size, bool bias);
  /// From and to h, and for an LSTM c.
  [[nodiscard]] Tensors advance(const Tensor& input, const Tensors& state) const;

 private:
  [[nodiscard]] Tensors next_state(const Tensor& input, const Tensors& state) const;

  detail::Cell cell_;
};

// Each takes input [batch, input_size] or [input_size], and a state of the same rank that defaults to zeros.

/// One step of an RNN.
struct RNNCell : RecurrentCell {
  RNNCell(int64_t input_size, int64_t hidden_size, const RNNCellOptions& options = {});
  [[nodiscard]] Tensor operator()(const Tensor& input, const Tensor& h = {}) const { return advance(input, {h})[0]; }
};

/// One step of a GRU.
struct GRUCell : RecurrentCell {
  GRUCell(int64_t input_size, int64_t hidden_size, const CellOptions& options = {});
  [[nodiscard]] Tensor operator()(const Tensor& input, const Tensor& h = {}) const { return advance(input, {h})[0]; }
};

/// One step of an LSTM.
struct LSTMCell : RecurrentCell {
  LSTMCell(int64_t input_size, int64_t hidden_size, const CellOptions& options = {});
  [[nodiscard]] LSTMState operator()(const Tensor& input, const LSTMState& state = {}) const;
};

}  // namespace ebb::nn
