// Saves each row of the operation table, and some layers and models, into a folder, for test_saving.py. Beside
// NAME.onnx goes NAME.safetensors, with inputs and Ebb's outputs for several sizes: "0.in.0", "0.out.0" and so on. It
// prints the name of each that is refused, with the error.

#include <cmath>
#include <ebb/ebb.hpp>
#include <ebb/onnx/onnx.hpp>
#include <iostream>

#include "operations/table.hpp"

using namespace ebb;

namespace {

std::filesystem::path folder;

using MakeInputs = std::function<Tensors(int64_t n)>;

/// The example has the first of the sizes. The last lies far outside those that save_onnx() tries.
bool save(const std::string& name, const TensorsFunction& function, const MakeInputs& inputs_for,
          const SaveOnnxOptions& options, const std::vector<int64_t>& sizes) {
  const NoGrad no_grad;
  StateDict runs;
  for (int run = 0; const int64_t n : sizes) {
    const Tensors inputs = inputs_for(n);
    Tensors outputs;
    try {
      outputs = function(inputs);
    } catch (const Error&) {  // a dtype or a size that the operation does not take
      if (run == 0) return true;
      continue;
    }
    for (size_t i = 0; i < inputs.size(); ++i) runs[std::to_string(run) + ".in." + std::to_string(i)] = inputs[i];
    for (size_t i = 0; i < outputs.size(); ++i) runs[std::to_string(run) + ".out." + std::to_string(i)] = outputs[i];
    ++run;
  }
  try {
    save_onnx(folder / (name + ".onnx"), function, inputs_for(sizes[0]), options);
    save_safetensors(folder / (name + ".safetensors"), runs);
    return true;
  } catch (const Error& error) {
    std::cout << name << '\t' << error.what() << '\n';
    return false;
  }
}

void save_operation(const test::Operation& operation, DType dtype) {
  SaveOnnxOptions options;
  for (int64_t input = 0; input < std::ssize(operation.inputs); ++input) {
    const Shape& shape = operation.inputs[input].shape;
    for (int64_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == test::N) options.dynamic_axes.push_back({input, axis, "n"});
    }
  }
  const auto function = [&](const Tensors& in) { return Tensors{operation(in)}; };
  const auto inputs_for = [&](int64_t n) { return arguments_for(operation, {n, dtype}); };
  const std::string name = operation.name + "." + to_string(dtype);
  if (options.dynamic_axes.empty() || !save("dynamic." + name, function, inputs_for, options, {3, 1, 29}))
    save("fixed." + name, function, inputs_for, {}, {3});
}

/// In a shape, B is the batch, and L and M are lengths or sides.
constexpr int64_t B = -1, L = -2, M = -3;

struct Input {
  Shape shape;
  /// If there is one, the input has indices below it.
  int64_t limit = 0;
  DType dtype = DType::f32;
};

void save_function(const std::string& name, const std::vector<Input>& inputs, const TensorsFunction& function,
                   SaveOnnxOptions options = {}) {
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    for (int64_t axis = 0; axis < inputs[i].shape.size(); ++axis) {
      if (const int64_t size = inputs[i].shape[axis]; size < 0)
        options.dynamic_axes.push_back({i, axis, std::array{"batch", "length", "width"}.at(-size - 1)});
    }
  }
  const auto inputs_for = [&](int64_t n) {
    Tensors tensors;
    for (auto [shape, limit, dtype] : inputs) {
      for (int64_t& size : shape) size = size >= 0 ? size : std::array{n % 5, n + 7, 2 * n + 6}.at(-size - 1);
      tensors.push_back(limit > 0 ? randint(0, limit, shape) : randn(shape).to(dtype));
    }
    return tensors;
  };
  save(name, function, inputs_for, options, {1, 2, 13, 34, 44});
}

void save_function(const std::string& name, const Input& input, const std::function<Tensor(const Tensor&)>& function,
                   const SaveOnnxOptions& options = {}) {
  save_function(name, {input}, [&](const Tensors& in) { return Tensors{function(in[0])}; }, options);
}

/// With weights that all matter.
template <class Layer>
Layer ready(Layer layer) {
  const NoGrad no_grad;
  for (const auto& [name, values] : layer.state_dict()) {
    if (is_floating_point(values.dtype())) values += rand_like(values) * 0.2;
  }
  layer.eval();
  return layer;
}

template <class Layer>
void save_layer(const std::string& name, const Input& input, Layer layer, const SaveOnnxOptions& options = {}) {
  const Layer model = ready(std::move(layer));
  save_function(name, input, std::cref(model), options);
}

void save_image_layers() {
  using namespace nn;
  const Input images{{B, 4, L, M}};
  save_layer("cnn", images,
             Sequential(Conv2d(4, 8, 3, {.stride = 2, .padding = 1}), BatchNorm2d(8), ReLU(), MaxPool2d(2),
                        Dropout(0.5), AdaptiveAvgPool2d(1), Flatten(), Linear(8, 3), Softmax(1)));
  save_layer("conv_same", images, Conv2d(4, 4, 2, {.padding = "same", .dilation = 3, .groups = 2}));
  save_layer("conv_reflect", images, Conv2d(4, 4, 3, {.padding = 1, .padding_mode = PadMode::reflect}));
  save_layer("conv1d", {{B, 4, L}}, Conv1d(4, 2, 3, {.stride = 2}));
  save_layer("conv3d", {{B, 2, 4, L, 5}}, Conv3d(2, 3, 3, {.padding = 1}));
  save_layer("conv_transpose", images, ConvTranspose2d(4, 2, 3, {.stride = 2, .padding = 1, .output_padding = 1}));
  save_layer("group_norm", images, GroupNorm(2, 4));
  save_layer("instance_norm", images, InstanceNorm2d(4, {.affine = true}));
  save_layer("batch_statistics", images, BatchNorm2d(4, {.track_running_stats = false}));
  save_layer("max_pool_ceil", images, MaxPool2d(3, {.stride = 2, .padding = 1, .ceil_mode = true}));
  save_layer("avg_pool_ceil", images, AvgPool2d(3, {.stride = 2, .padding = 1, .ceil_mode = true}));
  save_layer("adaptive_avg_pool", images, AdaptiveAvgPool2d({3, 5}));
  save_layer("adaptive_max_pool", images, AdaptiveMaxPool2d({3, 5}));
  using Mode = InterpolateMode;
  const std::map<std::string, InterpolateOptions> resizings{
      {"nearest_twice", {.scale_factor = 2.0}},
      {"nearest_by_factor", {.scale_factor = 1.7}},
      {"nearest_to_size", {.size = {9, 14}}},
      {"bilinear", {.scale_factor = 1.5, .mode = Mode::bilinear}},
      {"bilinear_aligned", {.scale_factor = 1.5, .mode = Mode::bilinear, .align_corners = true}},
      {"bicubic", {.size = {9, 14}, .mode = Mode::bicubic}}};
  for (const auto& [name, options] : resizings)
    save_function(name, images, [&](const Tensor& x) { return interpolate(x, options); });
  save_function("down_and_up", images, [](const Tensor& x) {
    return x + interpolate(max_pool2d(x, 3), {.size = {x.size(2), x.size(3)}, .mode = Mode::bilinear});
  });
  save_function("pixels_as_tokens", images, [](const Tensor& x) {
    const Tensor small = max_pool2d(x, 2);
    return softmax(small.flatten(2).transpose(1, 2), 1).reshape({x.size(0), small.size(2), small.size(3), 4});
  });
  save_function("windows", images, [](const Tensor& x) {
    const Tensor padded = pad(x, {0, (4 - x.size(3) % 4) % 4, 0, (3 - x.size(2) % 3) % 3});
    return amax(padded.reshape({x.size(0), 4, padded.size(2) / 3, 3, padded.size(3) / 4, 4}), {3, 5});
  });
}

struct Decoder : nn::Module {
  nn::Embedding& tokens = add("tokens", nn::Embedding(50, 64));
  Tensor& positions = add_buffer("positions", randn({60, 64}));
  nn::RMSNorm& norm = add("norm", nn::RMSNorm(64));
  nn::Linear& qkv = add("qkv", nn::Linear(64, 128));
  nn::Linear& head = add("head", nn::Linear(64, 50, {.bias = false}));

  Decoder() { tie_parameter("head.weight", tokens.weight); }

  Tensor operator()(const Tensor& ids) const {
    const int64_t length = ids.size(1);
    const Tensor x = tokens(ids) + positions.slice(0, 0, length);
    const Tensors parts = split(qkv(norm(x)).reshape({ids.size(0), length, 8, 16}).transpose(1, 2), {4, 2, 2}, 1);
    const auto rotated = [&](const Tensor& heads) { return nn::rotary_embedding(heads, arange(length)); };
    const Tensor mixed = nn::scaled_dot_product_attention(rotated(parts[0]), rotated(parts[1]), parts[2],
                                                          {.is_causal = true, .enable_gqa = true});
    return head(nn::gelu(x + mixed.transpose(1, 2).flatten(2)));
  }
};

void save_decoders() {
  const Input ids{{B, L}, 50};
  save_layer("decoder", ids, Decoder());
  save_layer("decoder_21", ids, Decoder(), {.opset = 21});
  save_layer("decoder_external", ids, Decoder(),
             {.input_names = {"ids"}, .output_names = {"logits"}, .external_data = true});
  for (const DType dtype : {DType::f16, DType::bf16}) {
    Decoder model;
    model.to(dtype);
    save_function("decoder_" + to_string(dtype), ids, [&](const Tensor& x) { return model(x).to(DType::f32); });
  }
  for (const int bits : {8, 4}) {
    Decoder model;
    nn::quantize(model, {.bits = bits});
    save_function("decoder_int" + std::to_string(bits), ids, std::cref(model));
  }
}

void save_sequence_layers() {
  using namespace nn;
  const LSTM lstm = ready(LSTM(5, 6, {.num_layers = 2, .batch_first = true, .bidirectional = true}));
  save_function("lstm", {{{B, L, 5}}, {{B}, 8}}, [&](const Tensors& in) {
    const auto [output, state] = lstm(in[0], {}, in[1]);
    return Tensors{output, state.h, state.c};
  });
  const GRU gru = ready(GRU(5, 6, {.bias = false}));
  save_function("gru", {{{L, B, 5}}, {{1, B, 6}}},
                [&](const Tensors& in) { return Tensors{gru(in[0], in[1]).output[-1]}; });
  const RNN rnn = ready(RNN(5, 6, {.nonlinearity = Nonlinearity::relu}));
  save_function("rnn", {{L, 5}}, [&](const Tensor& x) { return rnn(x).h_n; });
  const LSTMCell cell = ready(LSTMCell(5, 6));
  save_function("lstm_cell", {{B, 5}}, [&](const Tensor& x) { return cell(x, cell(x)).c; });

  const TransformerEncoderLayer encoder =
      ready(TransformerEncoderLayer(16, 2, {.dim_feedforward = 24, .batch_first = true}));
  save_function("encoder", {{{B, L, 16}}, {{B, L}, 4}},
                [&](const Tensors& in) { return Tensors{encoder(in[0], {.src_key_padding_mask = in[1] == 0})}; });
  for (const int64_t opset : {21, 23}) {
    // Some queries see no key.
    save_function("attention_with_cache_" + std::to_string(opset), {{{B, 2, L, 4}}, {{B, 2, M, 4}}, {{B, 1, L, 1}, 3}},
                  [](const Tensors& in) {
                    const Tensor keys = cat({in[1], in[0]}, 2);
                    return Tensors{scaled_dot_product_attention(in[0], keys, keys,
                                                                {.attn_mask = in[2] > 0,
                                                                 .is_causal = true,
                                                                 .causal_alignment = CausalAlignment::lower_right}),
                                   keys};
                  },
                  {.opset = opset});
  }
}

void save_functions_of_sizes() {
  const Input rows{{B, L}};
  save_function("scaled_by_size", rows, [](const Tensor& x) { return sum(x, 1) / std::sqrt(x.size(1)) + x.numel(); });
  save_function("halves", rows, [](const Tensor& x) { return x.slice(1, x.size(1) / 2) * 2; });
  save_function("long_bound", rows, [](const Tensor& x) { return x.slice(1, 0, 40); });
  save_function("far_diagonal", {{L, L}}, [](const Tensor& x) { return tril(x, 35); });
  save_function("list_of_sizes", rows, [](const Tensor& x) { return tensor({x.size(1) * 2, int64_t{7}, x.size(0)}); });
  save_function("rolled", rows, [](const Tensor& x) { return roll(x, {30, -3}, {1, 0}); });
  save_function("best_three", rows, [](const Tensor& x) { return topk(x, std::min<int64_t>(3, x.size(1))).values; });
  save_function("padded_to_32", rows, [](const Tensor& x) { return nn::pad(x, {0, (32 - x.size(1) % 32) % 32}); });
  save_function("drawn", rows, [](const Tensor& x) { return x + (randn_like(x) > 99) + floor(rand_like(x)); });
  save_function("ramp", rows, [](const Tensor& x) { return x * linspace(0, 1, x.size(1)); });
  save_function("chosen", rows, [](const Tensor& x) { return x[x > 0] / x[x > 0].size(0); });
  save_function("writes", rows, [](const Tensor& x) {
    const Tensor y = x.clone();
    const Tensor last = y.select(1, -1);
    y.slice(1, 0, {}, 2) *= 3;
    y.transpose(0, 1)[-1] = sum(x, 1);
    return y.detach() + last.unsqueeze(1);
  });
}

}  // namespace

int main(int argc, char** argv) try {
  folder = argc == 2 ? argv[1] : ".";
  manual_seed(1);
  for (const test::Operation& operation : test::operations()) {
    for (const test::Variant& variant : variants(operation)) {
      if (variant.n == 3) save_operation(operation, variant.dtype == DType::f64 ? DType::f32 : variant.dtype);
    }
  }
  save_image_layers();
  save_decoders();
  save_sequence_layers();
  save_functions_of_sizes();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
