// Layers with PyTorch's weights, on the tested device. tests/fixtures/layers.py has the other side of each case.

#include <ebb/ebb.hpp>

#include "operations/here.hpp"
#include "operations/table.hpp"
#include "support/expect.hpp"
#include "support/files.hpp"

namespace ebb::test {
namespace {

using namespace nn;
using Named = std::map<std::string, Tensor>;

Tensor flattened(const Tensor& result) { return result.flatten(); }
template <class... Parts>
Tensor flattened(const Tensor& first, const Parts&... rest) {
  return cat({first.flatten(), rest.flatten()...});
}
Tensor flattened(const RNNOutput& result) { return flattened(result.output, result.h_n); }
Tensor flattened(const LSTMState& state) { return flattened(state.h, state.c); }
Tensor flattened(const LSTMOutput& result) { return flattened(result.output, result.state.h, result.state.c); }
Tensor flattened(const AttentionOutput& result) { return flattened(result.output, result.weights); }

/// Returns the inputs and parameters.
Tensors expect_pytorchs(const std::string& name, Module& layer, const std::function<Tensor(const Tensors&)>& call,
                        DType dtype) {
  const double tolerance = dtype == DType::f64 ? 1e-11 : 2e-5;
  layer.train();
  layer.zero_grad();
  layer.to(dtype);
  layer.to(tested_device());
  layer.load_state_dict(fixture_part("layers", name + "/before/"));
  Tensors inputs;
  Named variables;
  for (const auto& [key, values] : fixture_part("layers", name + "/input/"))
    variables[key] = inputs.emplace_back(variable(values.to(dtype).to(tested_device())));
  for (const auto& [key, parameter] : layer.named_parameters()) variables[key] = parameter;

  const Tensor result = call(inputs);
  result.backward(upstream_for(result));
  EXPECT_MATCHES(result, fixture("layers").at(name + "/result/all").to(dtype), tolerance);
  for (const auto& [key, expected] : fixture_part("layers", name + "/gradient/"))
    EXPECT_MATCHES(variables.at(key).grad(), expected.to(dtype), tolerance) << key;
  for (const auto& [key, expected] : fixture_part("layers", name + "/after/"))
    EXPECT_MATCHES(layer.state_dict().at(key).to(DType::f64), expected.to(DType::f64), tolerance) << key;
  return inputs;
}

/// `is_pure` is false for a layer whose calls change it, whose gradient is not its derivative, or that is only
/// made of layers which have been checked.
template <class Layer, class Call>
void check_layer(const std::string& name, Layer layer, const Call& call, bool is_pure = true) {
  SCOPED_TRACE(name);
  const auto run = [&](const Tensors& x) { return flattened(call(layer, x)); };
  for_each_instruction_set([&] { expect_pytorchs(name, layer, run, DType::f32); });
  Tensors variables = expect_pytorchs(name, layer, run, DType::f64);
  if (!is_pure) return;
  for (const Tensor& parameter : layer.parameters()) variables.push_back(parameter);
  // A scalar keeps the Jacobians small.
  const auto scalar = [&](const Tensors& x) {
    const Tensor result = run(x);
    return sum(sin(result) * upstream_for(result));
  };
  EXPECT_TRUE(gradcheck(scalar, variables, {.atol = 1e-6, .rtol = 1e-6}));
  const Tensors fused = grad(scalar(variables), variables);
  const Tensors composed = grad(scalar(variables), variables, {.create_graph = true});
  for (size_t i = 0; i < fused.size(); ++i) EXPECT_MATCHES(composed[i], fused[i], 1e-11) << i;
  const auto slope = [&](const Tensors& x) { return sum(sin(grad(scalar(x), {x[0]}, {.create_graph = true})[0])); };
  EXPECT_TRUE(gradcheck([&](const Tensors& /*first*/) { return slope(variables); }, {variables[0], variables.back()},
                        {.atol = 1e-6, .rtol = 1e-5}));
}

constexpr auto kOne = [](auto& layer, const Tensors& x) { return layer(x[0]); };
constexpr auto kTwo = [](auto& layer, const Tensors& x) { return layer(x[0], x[1]); };
constexpr RecurrentOptions kDeep{.num_layers = 2, .bidirectional = true};

Tensor hidden(int64_t rows, int64_t columns) {
  return here(remainder(arange(rows).unsqueeze(1) + arange(columns), 3) == 2);
}

TEST(Layers, RecurrentOnesMatchPyTorch) {
  check_layer("rnn", RNN(3, 2, {.num_layers = 2, .bidirectional = true}), kTwo);
  check_layer("rnn_relu", RNN(3, 9, {.nonlinearity = Nonlinearity::relu, .bias = false}), kOne);
  check_layer("gru", GRU(3, 9, {.num_layers = 2, .batch_first = true}), kOne);
  check_layer("gru_lengths", GRU(3, 2, kDeep),
              [](GRU& gru, const Tensors& x) { return gru(x[0], x[1], tensor({2, 4, 1})); });
  check_layer("lstm", LSTM(3, 9), kOne);
  check_layer("lstm_lengths", LSTM(3, 2, {.num_layers = 2, .batch_first = true, .bidirectional = true}),
              [](LSTM& lstm, const Tensors& x) { return lstm(x[0], {x[1], x[2]}, here(tensor({2, 4, 1}))); });
  check_layer("rnn_cell", RNNCell(3, 2), kOne);
  check_layer("gru_cell", GRUCell(3, 2), kTwo);
  check_layer("lstm_cell", LSTMCell(3, 2), [](LSTMCell& cell, const Tensors& x) { return cell(x[0], {x[1], x[2]}); });
}

TEST(Layers, ConvolutionsAndEmbeddingsMatchPyTorch) {
  check_layer("conv1d", Conv1d(4, 2, 3, {.stride = 2, .padding = 1, .groups = 2}), kOne);
  check_layer("conv_transpose2d", ConvTranspose2d(2, 4, {2, 3}, {2, 1, 1, 2}), kOne);
  check_layer(
      "embedding", Embedding(4, 2, {.padding_idx = -2}),
      [](Embedding& layer, const Tensors&) { return layer(here(tensor({{2, 0}, {0, 3}}))); }, false);
  check_layer("conv_modes",
              Sequential(Conv2d(1, 2, {2, 3}, {.padding = "same", .padding_mode = PadMode::reflect}), PReLU(2),
                         Conv2d(2, 1, 2, {.stride = 2, .padding = {1, 2}, .padding_mode = PadMode::circular})),
              kOne);
  check_layer("volumes",
              Sequential(ConvTranspose3d(1, 2, 2, {2}), InstanceNorm3d(2, {.affine = true}), Mish(),
                         Conv3d(2, 1, 2, {.padding = "same", .padding_mode = PadMode::replicate}), AvgPool3d(2)),
              kOne);
  check_layer("weight_norm", weight_norm(ConvTranspose1d(2, 3, 2), {.dim = 1}), kOne);
  check_layer("embedding_bag", EmbeddingBag(4, 2, {EmbeddingBagMode::sum}), [](EmbeddingBag& layer, const Tensors& x) {
    return layer(here(tensor({2, 0, 0, 3})), here(tensor({0, 1})), x[0]);
  });
  check_layer("gcn", GCNConv(3, 2), [](GCNConv& layer, const Tensors& x) {
    return layer(x[0], here(tensor({{0, 1, 1, 2, 2, 3}, {1, 0, 2, 1, 2, 0}})), exp(x[1]));
  });
}

TEST(Layers, NormalizationsMatchPyTorch) {
  const auto train_twice_then_evaluate = [](auto& layer, const Tensors& x) {
    layer(x[0] * 2);
    const Tensor trained = layer(x[0]);
    layer.eval();
    return flattened(trained, layer(x[0]));
  };
  check_layer("batch_norm1d", BatchNorm1d(3, {.momentum = std::nullopt}), train_twice_then_evaluate, false);
  check_layer("batch_norm2d", BatchNorm2d(2, {.momentum = 0.3}), train_twice_then_evaluate, false);
  check_layer("batch_norm3d", BatchNorm3d(2), train_twice_then_evaluate, false);
  check_layer("instance_norm", InstanceNorm1d(2, {.track_running_stats = true}), train_twice_then_evaluate, false);
  check_layer("spectral_norm", spectral_norm(ConvTranspose2d(2, 3, 2)), train_twice_then_evaluate, false);
  check_layer("batch_norm_bare", BatchNorm1d(2, {.affine = false, .track_running_stats = false}),
              train_twice_then_evaluate);
  check_layer("norms", Sequential(GroupNorm(2, 4), ELU(), LayerNorm(3, {.bias = false}), GELU(), RMSNorm({4, 3})),
              kOne);
}

TEST(Layers, AttentionMatchesPyTorch) {
  check_layer("attention", MultiheadAttention(4, 2), [](MultiheadAttention& layer, const Tensors& x) {
    return layer(x[0], x[1], x[1], {here(arange(5) >= tensor({{5}, {3}})), true, hidden(3, 5)});
  });
  check_layer("attention_apart", MultiheadAttention(4, 2, {.bias = false, .kdim = 3, .vdim = 2}),
              [](MultiheadAttention& layer, const Tensors& x) {
                return layer(x[0], x[1], x[2], {.attn_mask = x[3], .average_attn_weights = false});
              });
  check_layer("encoder", TransformerEncoderLayer(4, 2, {5, 0}),
              [](TransformerEncoderLayer& layer, const Tensors& x) { return layer(x[0], {hidden(3, 3)}); });
  check_layer("encoder_causal", TransformerEncoderLayer(4, 1, {5, 0, silu, 1e-5, true, true}),
              [](TransformerEncoderLayer& layer, const Tensors& x) { return layer(x[0], {.is_causal = true}); });
  const Tensor padding = here(arange(5) >= tensor({{5}, {3}}));
  check_layer(
      "decoder", TransformerDecoderLayer(4, 2, {.dim_feedforward = 5, .dropout = 0, .norm_first = true}),
      [&](TransformerDecoderLayer& layer, const Tensors& x) {
        return layer(x[0], x[1], {.tgt_mask = hidden(3, 3), .memory_key_padding_mask = padding});
      },
      false);
  check_layer(
      "transformer", Transformer(4, 2, {2, 1, 5, 0, relu, 1e-5, true}),
      [&](Transformer& layer, const Tensors& x) {
        return layer(x[0], x[1],
                     {.src_key_padding_mask = padding, .memory_key_padding_mask = padding, .tgt_is_causal = true});
      },
      false);
}

}  // namespace
}  // namespace ebb::test
