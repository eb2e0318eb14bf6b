#pragma once

// The models of peers/workloads.py that the examples lack.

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

}  // namespace benchmarks
