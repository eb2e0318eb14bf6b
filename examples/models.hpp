#pragma once

// Classifiers of 28×28 images. Their weights have the names of the PyTorch models in benchmarks/peers/workloads.py.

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

}  // namespace examples
