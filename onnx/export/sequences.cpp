// Attention and the recurrent layers.

#include <ebb/onnx/export/translation.hpp>

namespace ebb::detail::onnx {
namespace {

constexpr double kHiddenScore = -std::numeric_limits<double>::infinity();

/// The mask, with the causal pattern in it if that is asked for.
Symbol attention_mask(const Step& step, bool with_causal) {
  const bool is_bool = !step.has(3) || step.input(3).dtype == DType::boolean;
  const Symbol mask = is_bool ? step[3] : step.as_result(3);
  if (!with_causal) return mask;
  const Symbol queries = range_to(step.size(0, -2));
  const Symbol last_seen = step.flag("lower_right") ? queries + (step.size(1, -2) - step.size(0, -2)) : queries;
  const Symbol is_seen = range_to(step.size(1, -2)) <= unsqueeze(last_seen, {1});
  if (!mask.exists()) return is_seen;
  return is_bool ? mask & is_seen : where(is_seen, mask, kHiddenScore);
}

bool suits_onnx_attention(const Step& step) {
  return step.builder().opset() >= 23 && step.dtype() != DType::f64 && step.if_fixed("scale") && step.rank(0) == 4 &&
         step.rank(1) == 4 && step.rank(2) == 4 && step.sizes(0, 0) == step.sizes(1, 0) &&
         step.sizes(1, 0) == step.sizes(2, 0) && step.sizes(1, 1) == step.sizes(2, 1) &&
         step.sizes(0, 1) == step.result_sizes(1);
}

Symbol as_onnx_attention(const Step& step) {
  const bool is_causal = step.flag("is_causal") && !step.flag("lower_right") && !step.has(3);
  Symbol mask = attention_mask(step, step.flag("is_causal") && !is_causal);
  // ONNX pads a mask that is too short, where Ebb broadcasts it.
  if (mask.exists())
    mask = emit("Expand", {mask, step.rules().integers({{1}, {1}, step.sizes(0, 2), step.sizes(1, 2)})});
  return emit("Attention", {step.as_result(0), step.as_result(1), step.as_result(2), mask},
              {{"is_causal", is_causal}, step.renamed("scale", "scale")});
}

Symbol translate_attention(const Step& step) {
  expect(step.fixed("dropout_p").real() == 0, "it has dropout, so the model is in training mode; call eval() first");
  if (suits_onnx_attention(step)) return as_onnx_attention(step);
  const auto ungrouped = [&](size_t index) {
    if (!step.flag("enable_gqa") || step.sizes(index, -3) == step.sizes(0, -3)) return step.as_result(index);
    const Symbol heads = range_to(step.size(0, -3)) / (step.size(0, -3) / step.size(index, -3));
    return emit("Gather", {step.as_result(index), heads}, {{"axis", -3}});
  };
  Symbol scores = emit("MatMul", {step.as_result(0) * step.number("scale", step.dtype()),
                                  transpose(ungrouped(1), step.rank(1), -2, -1)});
  if (const Symbol mask = attention_mask(step, step.flag("is_causal")); mask.exists())
    scores = scores +
             (mask.dtype == DType::boolean ? where(mask, step.builder().number(0, step.dtype()), kHiddenScore) : mask);
  const Symbol weights = emit("Softmax", {scores});
  // A query that sees no key gives zeros.
  return emit("MatMul", {step.has(3) ? where(emit("IsNaN", {weights}), 0, weights) : weights, ungrouped(2)});
}

struct RecurrentOperator {
  /// The weights keep PyTorch's order of gates, so the graph reorders them. Runtimes do that once, as they load.
  Symbol reordered(const Step& step, const Symbol& rows) const {
    const Integers given = step.integers("gate_order");
    Integers order = gates;
    for (int64_t& gate : order) gate = given.empty() ? gate : given[gate];
    if (std::ranges::is_sorted(order)) return rows;
    const Symbols blocks =
        emit("Split", {rows}, {{"num_outputs", order.size()}}, std::vector(order.size(), rows.dtype));
    Symbols parts;
    for (const int64_t gate : order) parts.push_back(blocks[gate]);
    return concat(parts, 0);
  }

  Symbol biases(const Step& step) const {
    if (!step.has(3) && !step.has(4)) return {};
    const auto own = [&](size_t index) {
      return step.has(index) ? reordered(step, step.as_result(index))
                             : emit("Expand", {step.builder().number(0, step.dtype()), step.size(2, 0)});
    };
    return unsqueeze(concat({own(3), own(4)}, 0), {0});
  }

  /// The inputs are the steps, the four weights, the joined state and the lengths.
  Symbols operator()(const Step& step) const {
    const bool is_lstm = op_type == "LSTM";
    const Symbol initial = unsqueeze(step.as_result(5), {0});
    const Symbols state =
        is_lstm ? emit("Split", {initial}, {{"axis", 2}, {"num_outputs", 2}}, {initial.dtype, initial.dtype})
                : Symbols{initial, {}};
    TracedAttributes all = attributes;
    all.insert(all.end(),
               {{"hidden_size", step.fixed_size(2, 1)}, {"direction", step.flag("reverse") ? "reverse" : "forward"}});
    const Symbols results = emit(op_type,
                                 {step.as_result(0), unsqueeze(reordered(step, step.as_result(1)), {0}),
                                  unsqueeze(reordered(step, step.as_result(2)), {0}), biases(step),
                                  cast(step[6], DType::i32), state[0], state[1]},
                                 all, std::vector(is_lstm ? 3 : 2, step.dtype()));
    Symbol last = concat({results.begin() + 1, results.end()}, 2);
    if (step.has(6)) last = where(unsqueeze(is_equal(step[6], 0), {1}), initial, last);  // where ONNX gives zeros
    return {squeeze(results[0], {1}), squeeze(last, {0})};
  }

  std::string_view op_type;
  /// ONNX's, by their places in PyTorch.
  Integers gates;
  TracedAttributes attributes{};
};

}  // namespace

Translators sequence_translators() {
  TracedAttribute relu("activations", "Relu");
  relu.is_list = true;
  return {
      {"gru", RecurrentOperator{"GRU", {1, 0, 2}, {{"linear_before_reset", 1}}}},
      {"lstm", RecurrentOperator{"LSTM", {0, 3, 1, 2}}},
      {"rnn_relu", RecurrentOperator{"RNN", {0}, {relu}}},
      {"rnn_tanh", RecurrentOperator{"RNN", {0}}},
      {"scaled_dot_product_attention", translate_attention},
  };
}

}  // namespace ebb::detail::onnx
