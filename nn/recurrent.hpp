#pragma once

#include <array>
#include <ebb/nn/recurrent_cells.hpp>

namespace ebb::nn {

/// For GRU and LSTM.
struct RecurrentOptions {
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  /// Between the layers, in training.
  double dropout = 0;
  bool bidirectional = false;
};

/// For RNN.
struct RNNOptions {
  int64_t num_layers = 1;
  Nonlinearity nonlinearity = Nonlinearity::tanh;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;
  bool bidirectional = false;
};

/// What RNN and GRU give: the last layer's h at every step, and the last state.
struct RNNOutput {
  Tensor output, h_n;
};

/// The same for LSTM.
struct LSTMOutput {
  Tensor output;
  LSTMState state;
};

/// For recurrence().
enum class RecurrentKind : uint8_t { rnn_tanh, rnn_relu, gru, lstm };

/// The weights of one layer in one direction, as in a RecurrentCell. The biases may be undefined.
struct RecurrentWeights {
  Tensor weight_ih, weight_hh, bias_ih{}, bias_hh{};
  /// For another framework's weights: the block of rows that each of PyTorch's gates has there.
  Dims gate_order{};
};

/// For recurrence().
struct RecurrenceOptions {
  /// [batch, hidden_size], by default zeros. Only an LSTM has c.
  LSTMState state{};
  /// As for the layers below.
  Tensor lengths{};
  bool reverse = false;
};

/// One recurrent layer in one direction, over input [steps, batch, input_size].
LSTMOutput recurrence(RecurrentKind kind, const Tensor& input, const RecurrentWeights& weights,
                      const RecurrenceOptions& options = {});

/// The base of the recurrent layers. Their parameters have PyTorch's names, such as weight_ih_l0 and
/// bias_hh_l1_reverse.
class RecurrentLayers : public HookedModule {
 protected:
  RecurrentLayers(detail::Cell cell, int64_t input_size, int64_t hidden_size, const RecurrentOptions& options);
  /// The output, then the last h, and for an LSTM c.
  [[nodiscard]] Tensors run(const Tensor& input, const Tensors& state, const Tensor& lengths) const;

 private:
  [[nodiscard]] Tensors run_layers(const Tensor& input, const Tensors& state, const Tensor& lengths) const;

  detail::Cell cell_;
  RecurrentOptions options_;
  std::vector<std::array<const Tensor*, 4>> weights_;  // of each layer's directions
};

// Each takes input [steps, batch, input_size], with batch_first [batch, steps, input_size], or [steps, input_size].
// A state is [layers × directions, batch, hidden_size], without the batch for such an input, and defaults to zeros.
// The output has the last layer's h at every step, with the directions side by side.
//
// `lengths` [batch] are integers that end each sequence early, as packing does in PyTorch. Past its end the input is
// ignored and the output is zero. The last state is that of its last step, where the reverse direction starts.

/// Elman's recurrent layers.
struct RNN : RecurrentLayers {
  RNN(int64_t input_size, int64_t hidden_size, const RNNOptions& options = {});
  [[nodiscard]] RNNOutput operator()(const Tensor& input, const Tensor& h_0 = {}, const Tensor& lengths = {}) const;
};

/// Gated recurrent units.
struct GRU : RecurrentLayers {
  GRU(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {});
  [[nodiscard]] RNNOutput operator()(const Tensor& input, const Tensor& h_0 = {}, const Tensor& lengths = {}) const;
};

/// Long short-term memory.
struct LSTM : RecurrentLayers {
  LSTM(int64_t input_size, int64_t hidden_size, const RecurrentOptions& options = {});
  [[nodiscard]] LSTMOutput operator()(const Tensor& input, const LSTMState& state = {},
                                      const Tensor& lengths = {}) const;
};

}  // namespace ebb::nn
