#include <ebb/nn/linear.hpp>
#include <ebb/nn/recurrent.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/rearranging.hpp>

namespace ebb::detail::onnx {
namespace {

using Kind = nn::RecurrentKind;

/// One direction of a node, with the time first.
struct Direction {
  Tensor input;
  nn::RecurrentWeights weights;
  nn::RecurrenceOptions options;
  Tensor peepholes;
  std::vector<std::string> activations;
};

/// The cells that Ebb has no kernel for: those with other activations, a clip, peepholes, or a GRU's reset before its
/// product.
class PlainCell {
 public:
  PlainCell(const Call& call, Kind kind, const Direction& direction) : call_(call), kind_(kind), own_(direction) {}

  nn::LSTMOutput run() const {
    const Tensor projected = nn::linear(own_.input, own_.weights.weight_ih, own_.weights.bias_ih);
    const Tensor none =
        zeros({projected.size(1), own_.weights.weight_hh.size(1)}, {own_.input.dtype(), projected.device()});
    const auto& [given, lengths, reverse] = own_.options;
    nn::LSTMState state{given.h.defined() ? given.h : none, given.c.defined() ? given.c : none};
    Tensors outputs(projected.size(0));
    for (int64_t i = 0; i < projected.size(0); ++i) {
      const int64_t time = reverse ? projected.size(0) - 1 - i : i;
      const nn::LSTMState next = advance(projected[time], state);
      const auto if_within = [&](const Tensor& a, const Tensor& b) {
        return lengths.defined() ? where(lengths.unsqueeze(1) > time, a, b) : a;
      };
      state = {if_within(next.h, state.h), if_within(next.c, state.c)};
      outputs[time] = if_within(next.h, none);
    }
    return {stack(outputs), state};
  }

 private:
  Tensor activate(size_t which, const Tensor& x, bool clips = true) const {
    const Tensor limited = clips && call_.has("clip") ? clamp(x, -call_.real("clip"), call_.real("clip")) : x;
    if (own_.activations[which] == "Relu") return relu(limited);
    return own_.activations[which] == "Tanh" ? tanh(limited) : sigmoid(limited);
  }

  nn::LSTMState advance(const Tensor& projected, const nn::LSTMState& state) const {
    const Tensor& weight = own_.weights.weight_hh;
    const Tensor& bias = own_.weights.bias_hh;
    const Tensor hidden = nn::linear(state.h, weight, bias);
    if (kind_ == Kind::lstm) return advance_lstm((projected + hidden).unflatten(1, {4, -1}).transpose(0, 1), state.c);
    if (kind_ != Kind::gru) return {activate(0, projected + hidden), state.c};
    const Tensor x = projected.unflatten(1, {3, -1}).transpose(0, 1);
    const Tensor h = hidden.unflatten(1, {3, -1}).transpose(0, 1);
    const Tensor reset = activate(0, x[1] + h[1]);
    const int64_t third = 2 * weight.size(1);
    const Tensor kept = call_.flag("linear_before_reset") ? reset * h[2]
                                                          : nn::linear(reset * state.h, weight.slice(0, third),
                                                                       bias.defined() ? bias.slice(0, third) : bias);
    const Tensor candidate = activate(1, x[2] + kept);
    return {candidate + activate(0, x[0] + h[0]) * (state.h - candidate), state.c};
  }

  /// The gates go i, o, f, c.
  nn::LSTMState advance_lstm(const Tensor& gates, const Tensor& c) const {
    const auto gate = [&](int64_t which, const Tensor& seen) {
      return activate(
          0, own_.peepholes.defined() ? gates[which] + own_.peepholes.reshape({3, -1})[which] * seen : gates[which]);
    };
    const Tensor next = gate(2, c) * c + gate(0, c) * activate(1, gates[3]);
    return {gate(1, next) * activate(2, next, false), next};
  }

  const Call& call_;
  Kind kind_;
  const Direction& own_;
};

std::vector<std::string> usual_activations(Kind kind) {
  if (kind == Kind::lstm) return {"Sigmoid", "Tanh", "Tanh"};
  return kind == Kind::gru ? std::vector<std::string>{"Sigmoid", "Tanh"} : std::vector<std::string>{"Tanh"};
}

nn::LSTMOutput run_direction(const Call& call, Kind kind, int64_t index) {
  const int64_t swapped = call.flag("layout") ? 1 : 0;
  const auto own = [&](size_t input, int64_t axis = 0) {
    return call.has(input) ? call[input].select(axis, index) : Tensor();
  };
  const Tensor biases = call.has(3) ? own(3).reshape({2, -1}) : Tensor();
  Direction direction{call[0].transpose(0, swapped),
                      {own(1), own(2), call.has(3) ? biases[0] : biases, call.has(3) ? biases[1] : biases},
                      {{own(5, swapped), own(6, swapped)}, call[4], index == 1 || call.text("direction") == "reverse"},
                      own(7),
                      usual_activations(kind)};
  if (const Attribute* given = find_attribute(call.node().attributes, "activations")) {
    const int64_t count = std::ssize(direction.activations);
    expect(std::ssize(given->texts) >= (index + 1) * count, "it has too few activations");
    std::copy_n(given->texts.begin() + index * count, count, direction.activations.begin());
  }
  const bool is_relu = direction.activations == std::vector<std::string>{"Relu"};
  if ((direction.activations != usual_activations(kind) && !is_relu) || call.has("clip") || call.has(7) ||
      (kind == Kind::gru && !call.flag("linear_before_reset"))) {
    return PlainCell(call, kind, direction).run();
  }
  if (kind == Kind::gru) direction.weights.gate_order = {1, 0, 2};
  if (kind == Kind::lstm) direction.weights.gate_order = {0, 2, 3, 1};
  return nn::recurrence(is_relu ? Kind::rnn_relu : kind, direction.input, direction.weights, direction.options);
}

template <Kind kKind>
Values run_recurrent(const Call& call) {
  std::array<Tensors, 3> parts;
  for (int64_t index = 0; index < (call.text("direction") == "bidirectional" ? 2 : 1); ++index) {
    const auto [output, state] = run_direction(call, kKind, index);
    parts[0].push_back(output);
    parts[1].push_back(state.h);
    parts[2].push_back(state.c);
  }
  const auto joined = [](const Tensors& directions, int64_t axis) {
    return directions.size() == 1 ? directions[0].unsqueeze(axis) : stack(directions, axis);
  };
  const bool is_batch_first = call.flag("layout");
  Values results{is_batch_first ? joined(parts[0], 2).transpose(0, 1) : joined(parts[0], 1)};
  for (size_t i = 1; i < (kKind == Kind::lstm ? 3 : 2); ++i)
    results.emplace_back(joined(parts[i], is_batch_first ? 1 : 0));
  return results;
}

}  // namespace

Operators recurrent_operators() {
  return {
      {"GRU", 3,
       "activations=Sigmoid|Tanh|Relu clip direction=forward|reverse|bidirectional hidden_size layout "
       "linear_before_reset",
       run_recurrent<Kind::gru>},
      {"LSTM", 3,
       "activations=Sigmoid|Tanh|Relu clip direction=forward|reverse|bidirectional hidden_size input_forget=0 layout",
       run_recurrent<Kind::lstm>},
      {"RNN", 3, "activations=Sigmoid|Tanh|Relu clip direction=forward|reverse|bidirectional hidden_size layout",
       run_recurrent<Kind::rnn_tanh>},
  };
}

}  // namespace ebb::detail::onnx
