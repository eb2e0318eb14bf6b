#pragma once

// Activation functions, and functions without parameters as layers for a Sequential.

#include <ebb/nn/module.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/softmax.hpp>

namespace ebb::nn {

struct GELUOptions {
  enum class Approximate : uint8_t { none, tanh };
  Approximate approximate = Approximate::none;
};

struct LeakyReLUOptions {
  double negative_slope = 0.01;
};

struct ELUOptions {
  double alpha = 1;
};

struct SoftplusOptions {
  double beta = 1;
  /// Where beta times the input is above this, the result is the input.
  double threshold = 20;
};

Tensor gelu(const Tensor& input, const GELUOptions& options = {});
Tensor silu(const Tensor& input);
Tensor leaky_relu(const Tensor& input, const LeakyReLUOptions& options = {});
Tensor elu(const Tensor& input, const ELUOptions& options = {});
Tensor softplus(const Tensor& input, const SoftplusOptions& options = {});
/// log(sigmoid(input)), without overflow.
Tensor logsigmoid(const Tensor& input);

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

struct SiLU : Module {
  Tensor operator()(const Tensor& x) const { return silu(x); }
};

class GELU : public Module {
 public:
  explicit GELU(const GELUOptions& options = {}) : options_(options) {}
  Tensor operator()(const Tensor& x) const { return gelu(x, options_); }

 private:
  GELUOptions options_;
};

class LeakyReLU : public Module {
 public:
  explicit LeakyReLU(const LeakyReLUOptions& options = {}) : options_(options) {}
  Tensor operator()(const Tensor& x) const { return leaky_relu(x, options_); }

 private:
  LeakyReLUOptions options_;
};

class ELU : public Module {
 public:
  explicit ELU(const ELUOptions& options = {}) : options_(options) {}
  Tensor operator()(const Tensor& x) const { return elu(x, options_); }

 private:
  ELUOptions options_;
};

class Softplus : public Module {
 public:
  explicit Softplus(const SoftplusOptions& options = {}) : options_(options) {}
  Tensor operator()(const Tensor& x) const { return softplus(x, options_); }

 private:
  SoftplusOptions options_;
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
