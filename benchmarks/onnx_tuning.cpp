// Times a fine-tuning step of the BERT and the ResNet that peers/onnx_models.py has written, and of the same models
// written in Ebb. The two take turns, so that both meet the same machine.

#include <chrono>
#include <ebb/ebb.hpp>
#include <ebb/onnx/onnx.hpp>
#include <iostream>

#include "benchmarks/measure.hpp"

using namespace ebb;

namespace {

constexpr int64_t kWidth = 768, kHeads = 12;

struct BertLayer : nn::Module {
  Tensor operator()(const Tensor& x, const Tensor& mask) const {
    const auto heads = [&](const nn::Linear& layer) { return layer(x).unflatten(2, {kHeads, -1}).transpose(1, 2); };
    const Tensor mixed = nn::scaled_dot_product_attention(heads(query), heads(key), heads(value), {.attn_mask = mask});
    const Tensor y = first_norm(x + out(mixed.transpose(1, 2).flatten(2)));
    return second_norm(y + down(nn::gelu(up(y))));
  }

  nn::Linear& query = add("query", nn::Linear(kWidth, kWidth));
  nn::Linear& key = add("key", nn::Linear(kWidth, kWidth));
  nn::Linear& value = add("value", nn::Linear(kWidth, kWidth));
  nn::Linear& out = add("out", nn::Linear(kWidth, kWidth));
  nn::LayerNorm& first_norm = add("first_norm", nn::LayerNorm(kWidth));
  nn::Linear& up = add("up", nn::Linear(kWidth, 4 * kWidth));
  nn::Linear& down = add("down", nn::Linear(4 * kWidth, kWidth));
  nn::LayerNorm& second_norm = add("second_norm", nn::LayerNorm(kWidth));
};

struct Bert : nn::Module {
  Bert() {
    for (int i = 0; i < 12; ++i) layers.push_back(&add("layer" + std::to_string(i), BertLayer()));
  }

  Tensors operator()(const Tensors& in) const {
    Tensor x = norm(words(in[0]) + kinds(zeros_like(in[0])) + positions(arange(in[0].size(1))));
    const Tensor mask = (in[1] != 0).unsqueeze(1).unsqueeze(1);
    for (const BertLayer* layer : layers) x = (*layer)(x, mask);
    return {x};
  }

  nn::Embedding& words = add("words", nn::Embedding(30'522, kWidth));
  nn::Embedding& kinds = add("kinds", nn::Embedding(2, kWidth));
  nn::Embedding& positions = add("positions", nn::Embedding(512, kWidth));
  nn::LayerNorm& norm = add("norm", nn::LayerNorm(kWidth));
  std::vector<const BertLayer*> layers;
};

/// The exporter has merged each batch norm into its convolution.
struct Bottleneck : nn::Module {
  Bottleneck(int64_t in, int64_t middle, int64_t stride)
      : body(add("body", nn::Sequential(nn::Conv2d(in, middle, 1), nn::ReLU(),
                                        nn::Conv2d(middle, middle, 3, {.stride = stride, .padding = 1}), nn::ReLU(),
                                        nn::Conv2d(middle, 4 * middle, 1)))),
        shortcut(add("shortcut", in == 4 * middle
                                     ? nn::Sequential()
                                     : nn::Sequential(nn::Conv2d(in, 4 * middle, 1, {.stride = stride})))) {}

  Tensor operator()(const Tensor& x) const { return relu(body(x) + shortcut(x)); }

  nn::Sequential &body, &shortcut;
};

struct ResNet50 : nn::Module {
  ResNet50() {
    int64_t in = 64;
    for (const auto& [middle, count] : {std::pair(64, 3), {128, 4}, {256, 6}, {512, 3}}) {
      for (int i = 0; i < count; ++i, in = int64_t{4} * middle)
        blocks.push_back(&add(std::to_string(blocks.size()), Bottleneck(in, middle, i == 0 && middle > 64 ? 2 : 1)));
    }
  }

  Tensors operator()(const Tensors& in) const {
    Tensor x = nn::max_pool2d(relu(stem(in[0])), 3, {.stride = 2, .padding = 1});
    for (const Bottleneck* block : blocks) x = (*block)(x);
    return {head(mean(x, {2, 3}))};
  }

  nn::Conv2d& stem = add("stem", nn::Conv2d(3, 64, 7, {.stride = 2, .padding = 3}));
  nn::Linear& head = add("head", nn::Linear(2048, 1000));
  std::vector<const Bottleneck*> blocks;
};

template <class Model>
struct Tuning {
  double time(const Tensors& inputs) const {
    const auto start = std::chrono::steady_clock::now();
    step(inputs);
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  int64_t parameters() const {
    int64_t count = 0;
    for (const Tensor& parameter : model.parameters()) count += parameter.numel();
    return count;
  }

  Model model;
  optim::AdamW optimizer{model.parameters(), {.lr = 1e-6}};
  Captured<std::function<void(const Tensors&)>> step = capture(std::function([this](const Tensors& inputs) {
    optimizer.zero_grad();
    const Tensor output = model(inputs)[0];
    mean(output * output).backward();
    optimizer.step();
  }));
};

template <class Written>
void compare(const std::filesystem::path& folder, const std::string& file, const std::string& inputs_file) {
  constexpr int kWarmUp = 2, kSteps = 5;
  Tuning<OnnxModel> loaded{load_onnx(folder / file)};
  loaded.model.train();
  const Tuning<Written> written{Written()};
  const StateDict given = load_safetensors(folder / inputs_file);
  Tensors inputs;
  for (size_t i = 0; i < loaded.model.inputs().size(); ++i) inputs.push_back(given.at("in." + std::to_string(i)));
  std::vector<double> times;
  std::vector<double> ratios;
  for (int i = 0; i < kWarmUp + kSteps; ++i) {
    const double own = loaded.time(inputs);
    const double other = written.time(inputs);
    if (i < kWarmUp) continue;
    times.push_back(own);
    ratios.push_back(own / other);
  }
  std::cout << file << " with " << loaded.parameters() << " parameters: " << benchmarks::median(times) << " ms, "
            << benchmarks::median(ratios) << " times that of the written model with " << written.parameters() << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw Error("usage: onnx_tuning FOLDER");
  compare<ResNet50>(argv[1], "resnet.onnx", "resnet-8.safetensors");
  for (const char* file : {"bert.onnx", "bert-dynamo.onnx"}) compare<Bert>(argv[1], file, "bert-8.safetensors");
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
