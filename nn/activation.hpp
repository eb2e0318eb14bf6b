#pragma once

// Functions without parameters, as layers for a Sequential.

#include <ebb/nn/module.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/softmax.hpp>

namespace ebb::nn {

struct Identity : Module {
  Tensor operator()(const Tensor& x) const { return x; }
};

struct ReLU : Module {
  Tensor operator()(const Tensor& x) const { return relu(x); }
};

struct Tanh : Module {
  Tensor operator()(const Tensor& x) const { return tanh(x); }
};

struct Sigmoid : Module {
  Tensor operator()(const Tensor& x) const { return sigmoid(x); }
};

class Softmax : public Module {
 public:
  explicit Softmax(int64_t dim) : dim_(dim) {}
  Tensor operator()(const Tensor& x) const { return softmax(x, dim_); }

 private:
  int64_t dim_;
};

class LogSoftmax : public Module {
 public:
  explicit LogSoftmax(int64_t dim) : dim_(dim) {}
  Tensor operator()(const Tensor& x) const { return log_softmax(x, dim_); }

 private:
  int64_t dim_;
};

}  // namespace ebb::nn
