#pragma once

// Classifiers of 28×28 images. Mlp and LeNet have the weight names of their twins in benchmarks/peers/workloads.py.

#include <ebb/ebb.hpp>

namespace examples {

using namespace ebb;

struct Mlp : nn::Module {
  nn::Linear& fc1 = add("fc1", nn::Linear(784, 256));
  nn::Linear& fc2 = add("fc2", nn::Linear(256, 128));
  nn::Linear& fc3 = add("fc3", nn::Linear(128, 10));

  Tensor operator()(const Tensor& x) const { return fc3(relu(fc2(relu(fc1(x.flatten(1)))))); }
};

struct LeNet : nn::Module {
  nn::Conv2d& conv1 = add("conv1", nn::Conv2d(1, 20, 5));
  nn::Conv2d& conv2 = add("conv2", nn::Conv2d(20, 50, 5));
  nn::Linear& fc1 = add("fc1", nn::Linear(800, 500));
  nn::Linear& fc2 = add("fc2", nn::Linear(500, 10));

  Tensor operator()(Tensor x) const {
    x = nn::max_pool2d(relu(conv1(x)), 2);
    x = nn::max_pool2d(relu(conv2(x)), 2);
    return fc2(relu(fc1(x.flatten(1))));
  }
};

struct ConvNet : nn::Module {
  static nn::Conv2d conv(int64_t in, int64_t out) { return {in, out, 3, {.padding = 1}}; }

  nn::Conv2d& conv1 = add("conv1", conv(1, 32));
  nn::BatchNorm2d& bn1 = add("bn1", nn::BatchNorm2d(32));
  nn::Conv2d& conv2 = add("conv2", conv(32, 64));
  nn::BatchNorm2d& bn2 = add("bn2", nn::BatchNorm2d(64));
  nn::Conv2d& conv3 = add("conv3", conv(64, 64));
  nn::BatchNorm2d& bn3 = add("bn3", nn::BatchNorm2d(64));
  nn::Linear& fc1 = add("fc1", nn::Linear(int64_t{64} * 7 * 7, 128));
  nn::BatchNorm1d& bn4 = add("bn4", nn::BatchNorm1d(128));
  nn::Linear& fc2 = add("fc2", nn::Linear(128, 10));

  Tensor operator()(Tensor x) const {
    x = nn::max_pool2d(relu(bn1(conv1(x))), 2);
    x = relu(bn2(conv2(x)));
    x = nn::max_pool2d(relu(bn3(conv3(x))), 2);
    return fc2(relu(bn4(fc1(x.flatten(1)))));
  }
};

}  // namespace examples
