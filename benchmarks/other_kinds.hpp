#pragma once

// The models of peers/other_kinds.py.

#include <ebb/ebb.hpp>

namespace benchmarks {

using namespace ebb;

inline nn::Sequential conv_norm(int64_t in, int64_t out, int64_t size, int64_t stride = 1, int64_t groups = 1) {
  return nn::Sequential(
      nn::Conv2d(in, out, size, {.stride = stride, .padding = size / 2, .groups = groups, .bias = false}),
      nn::BatchNorm2d(out));
}

struct InvertedResidual : nn::Module {
  InvertedResidual(int64_t in, int64_t out, int64_t stride)
      : expand(add("expand", conv_norm(in, 6 * in, 1))),
        depthwise(add("depthwise", conv_norm(6 * in, 6 * in, 3, stride, 6 * in))),
        project(add("project", conv_norm(6 * in, out, 1))) {}

  Tensor operator()(const Tensor& x) const {
    const Tensor y = project(nn::relu6(depthwise(nn::relu6(expand(x)))));
    return x.shape() == y.shape() ? x + y : y;
  }

  nn::Sequential &expand, &depthwise, &project;
};

struct MobileNet : nn::Module {
  using Block = InvertedResidual;

  nn::Sequential& stem = add("stem", conv_norm(3, 16, 3, 2));
  nn::Sequential& blocks = add("blocks", nn::Sequential(Block(16, 24, 2), Block(24, 24, 1), Block(24, 32, 2),
                                                        Block(32, 32, 1), Block(32, 64, 2), Block(64, 64, 1)));
  nn::Sequential& last = add("last", conv_norm(64, 256, 1));
  nn::Linear& head = add("head", nn::Linear(256, 10));

  Tensor operator()(const Tensor& x) const { return head(mean(nn::relu6(last(blocks(nn::relu6(stem(x))))), {2, 3})); }
};

inline nn::Sequential double_conv(int64_t in, int64_t out) {
  return nn::Sequential(nn::Conv2d(in, out, 3, {.padding = 1}), nn::GroupNorm(8, out), nn::SiLU(),
                        nn::Conv2d(out, out, 3, {.padding = 1}), nn::GroupNorm(8, out), nn::SiLU());
}

struct UNet : nn::Module {
  nn::Sequential& down1 = add("down1", double_conv(3, 32));
  nn::Sequential& down2 = add("down2", double_conv(32, 64));
  nn::Sequential& middle = add("middle", double_conv(64, 128));
  nn::Sequential& up2 = add("up2", double_conv(192, 64));
  nn::Sequential& up1 = add("up1", double_conv(96, 32));
  nn::Conv2d& head = add("head", nn::Conv2d(32, 3, 1));

  Tensor operator()(const Tensor& x) const {
    const auto joined = [](const Tensor& deeper, const Tensor& skipped) {
      return cat({nn::interpolate(deeper, {.scale_factor = 2}), skipped}, 1);
    };
    const Tensor first = down1(x);
    const Tensor second = down2(nn::avg_pool2d(first, 2));
    return head(up1(joined(up2(joined(middle(nn::avg_pool2d(second, 2)), second)), first)));
  }
};

struct GatedDilation : nn::Module {
  explicit GatedDilation(int64_t dilation)
      : conv(add("conv", nn::Conv1d(64, 128, 3, {.padding = dilation, .dilation = dilation}))) {}

  Tensor operator()(const Tensor& x) const {
    const Tensors halves = chunk(conv(x), 2, 1);
    return x + mix(tanh(halves[0]) * sigmoid(halves[1]));
  }

  nn::Conv1d& conv;
  nn::Conv1d& mix = add("mix", nn::Conv1d(64, 64, 1));
};

struct WaveNet : nn::Module {
  WaveNet() {
    for (int level = 0; level < 8; ++level) blocks.append(GatedDilation(int64_t{1} << level));
  }

  Tensor operator()(const Tensor& x) const { return head(relu(blocks(stem(x)))); }

  nn::Conv1d& stem = add("stem", nn::Conv1d(1, 64, 1));
  nn::Conv1d& head = add("head", nn::Conv1d(64, 1, 1));
  nn::Sequential& blocks = add("blocks", nn::Sequential());
};

struct WordLstm : nn::Module {
  nn::Embedding& embed = add("embed", nn::Embedding(10'000, 256));
  nn::LSTM& lstm = add("lstm", nn::LSTM(256, 256, {.num_layers = 2, .batch_first = true}));
  nn::Linear& head = add("head", nn::Linear(256, 10'000));

  Tensor operator()(const Tensor& x) const { return head(lstm(embed(x)).output); }
};

struct Recommender : nn::Module {
  nn::Embedding& embed = add("embed", nn::Embedding(250'000, 32));
  nn::Linear& fc1 = add("fc1", nn::Linear(512, 256));
  nn::Linear& fc2 = add("fc2", nn::Linear(256, 128));
  nn::Linear& fc3 = add("fc3", nn::Linear(128, 10));

  Tensor operator()(const Tensor& x) const { return fc3(relu(fc2(relu(fc1(embed(x).flatten(1)))))); }
};

}  // namespace benchmarks
