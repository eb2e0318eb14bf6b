#pragma once

// The workloads of peers/workloads.py, and those of their models that the examples lack.

#include "benchmarks/other_kinds.hpp"
#include "examples/models.hpp"
#include "examples/resnet.hpp"
#include "examples/text_models.hpp"

namespace benchmarks {

using namespace ebb;
using examples::conv_before_norm;

inline constexpr int64_t kVocabulary = 96;

struct Tiny : nn::Module {
  nn::Linear& fc1 = add("fc1", nn::Linear(16, 64));
  nn::Linear& fc2 = add("fc2", nn::Linear(64, 64));
  nn::Linear& fc3 = add("fc3", nn::Linear(64, 4));

  Tensor operator()(const Tensor& x) const { return fc3(tanh(fc2(tanh(fc1(x))))); }
};

struct Gru : examples::CharGru {
  Gru() : CharGru(kVocabulary, 64, 128) {}
};

struct Gpt : examples::Gpt {
  Gpt() : examples::Gpt(kVocabulary) {}
};

/// GPT-2 small, whose head is its embedding.
struct Gpt2 : nn::Module {
  static constexpr int64_t kWidth = 768;

  Gpt2() {
    for (int i = 0; i < 12; ++i) blocks.append(examples::Gpt::Block(kWidth, 12));
  }

  Tensor operator()(const Tensor& tokens) const {
    return nn::linear(ln(blocks(embed(tokens) + position.weight)), embed.weight);
  }

  nn::Embedding& embed = add("embed", nn::Embedding(50'257, kWidth));
  nn::Embedding& position = add("position", nn::Embedding(1024, kWidth));
  nn::Sequential& blocks = add("blocks", nn::Sequential());
  nn::LayerNorm& ln = add("ln", nn::LayerNorm(kWidth));
};

struct Residual : nn::Module {
  Residual(int64_t in, int64_t out, int64_t stride)
      : conv1(add("conv1", conv_before_norm(in, out, 3, stride))),
        bn1(add("bn1", nn::BatchNorm2d(out))),
        conv2(add("conv2", conv_before_norm(out, out, 3, 1))),
        bn2(add("bn2", nn::BatchNorm2d(out))),
        skip(stride > 1 ? &add("skip", conv_before_norm(in, out, 1, stride)) : nullptr) {}

  Tensor operator()(const Tensor& x) const {
    return relu(bn2(conv2(relu(bn1(conv1(x))))) + (skip != nullptr ? (*skip)(x) : x));
  }

  nn::Conv2d& conv1;
  nn::BatchNorm2d& bn1;
  nn::Conv2d& conv2;
  nn::BatchNorm2d& bn2;
  nn::Conv2d* skip;
};

struct ResNet8 : nn::Module {
  nn::Conv2d& stem = add("stem", conv_before_norm(3, 32, 3, 1));
  nn::BatchNorm2d& bn = add("bn", nn::BatchNorm2d(32));
  nn::Sequential& blocks =
      add("blocks", nn::Sequential(Residual(32, 32, 1), Residual(32, 64, 2), Residual(64, 128, 2)));
  nn::Linear& head = add("head", nn::Linear(128, 10));

  Tensor operator()(const Tensor& x) const { return head(mean(blocks(relu(bn(stem(x)))), {2, 3})); }
};

using Step = std::function<Tensor(const Tensor&, const Tensor&)>;
using Loss = Tensor (*)(const Tensor&, const Tensor&);

struct Training {
  std::shared_ptr<nn::Module> model;
  /// Trains on a batch, and returns the loss.
  Step step;
};

template <class Model, class Optimizer>
auto training_of(double lr, Loss loss_of) {
  return [=](Device device, bool autocasts) -> Training {
    const auto model = std::make_shared<Model>();
    model->to(device);
    const auto optimizer = std::make_shared<Optimizer>(Optimizer(model->parameters(), {.lr = lr}));
    const auto forward = [=](const Tensor& x, const Tensor& y) {
      if (!autocasts) return loss_of((*model)(x), y);
      const Autocast autocast;
      return loss_of((*model)(x), y);
    };
    return {model, [=](const Tensor& x, const Tensor& y) {
              optimizer->zero_grad();
              Tensor loss = forward(x, y);
              loss.backward();
              optimizer->step();
              return loss;
            }};
  };
}

struct Workload {
  Training start(Device device) const { return make(device, autocasts); }

  std::function<Training(Device, bool autocasts)> make;
  Shape x, y;  // of a batch
  DType x_dtype = DType::f32, y_dtype = DType::i64;
  bool autocasts = false;  // to bf16
};

inline std::map<std::string, Workload> workloads() {
  using examples::classify;
  const Loss regress = [](const Tensor& output, const Tensor& y) { return nn::mse_loss(output, y); };
  using optim::Adam;
  using optim::SGD;
  constexpr DType kReal = DType::f32;
  constexpr DType kIndex = DType::i64;
  std::map<std::string, Workload> all{
      {"tiny", {training_of<Tiny, Adam>(1e-3, regress), {16, 16}, {16, 4}, kReal, kReal}},
      {"mlp", {training_of<examples::Mlp, Adam>(1e-3, classify), {64, 784}, {64}}},
      {"lenet", {training_of<examples::LeNet, SGD>(1e-2, classify), {32, 1, 28, 28}, {32}}},
      {"gru", {training_of<Gru, Adam>(1e-3, classify), {32, 64}, {32, 64}, kIndex}},
      {"resnet", {training_of<ResNet8, SGD>(1e-2, classify), {32, 3, 32, 32}, {32}}},
      {"gpt", {training_of<Gpt, Adam>(1e-3, classify), {8, 128}, {8, 128}, kIndex}},
      {"mobilenet", {training_of<MobileNet, SGD>(1e-3, classify), {32, 3, 64, 64}, {32}}},
      {"unet", {training_of<UNet, SGD>(1e-2, regress), {4, 3, 64, 64}, {4, 3, 64, 64}, kReal, kReal}},
      {"wavenet", {training_of<WaveNet, Adam>(1e-4, regress), {8, 1, 1024}, {8, 1, 1024}, kReal, kReal}},
      {"lstm", {training_of<WordLstm, Adam>(1e-3, classify), {32, 32}, {32, 32}, kIndex}},
      {"recommender", {training_of<Recommender, Adam>(1e-3, classify), {1024, 16}, {1024}, kIndex}},
      {"gpt2", {training_of<Gpt2, Adam>(1e-4, classify), {8, 1024}, {8, 1024}, kIndex, kIndex, true}},
  };
  for (const std::string name : {"resnet", "gpt", "mobilenet", "unet", "wavenet", "lstm", "recommender"})
    all.emplace(name + "-bf16", all.at(name)).first->second.autocasts = true;
  return all;
}

/// Turns off CUDA's fast paths of these names.
inline void disable_fast_paths(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const auto* found = std::ranges::find(cuda::kFastPathNames, name);
    if (found == cuda::kFastPathNames.end()) throw Error("there is no fast path " + name);
    cuda::set_fast_path(static_cast<cuda::FastPath>(found - cuda::kFastPathNames.begin()), false);
  }
}

}  // namespace benchmarks
