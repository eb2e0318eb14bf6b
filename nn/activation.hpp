#pragma once

// Activation functions, and functions without parameters as layers for a Sequential.

#include <ebb/nn/module.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/softmax.hpp>

namespace ebb::nn {

/// For gelu() and GELU.
struct GELUOptions {
  enum class Approximate : uint8_t { none, tanh };
  Approximate approximate = Approximate::none;
};

/// For leaky_relu() and LeakyReLU.
struct LeakyReLUOptions {
  double negative_slope = 0.01;
};

/// For elu() and ELU.
struct ELUOptions {
  double alpha = 1;
};

/// For softplus() and Softplus.
struct SoftplusOptions {
  double beta = 1;
  /// Where beta times the input is above this, the result is the input.
  double threshold = 20;
};

/// x Φ(x), where Φ is the normal distribution function.
[[nodiscard]] Tensor gelu(const Tensor& input, const GELUOptions& options = {});
/// x sigmoid(x).
[[nodiscard]] Tensor silu(const Tensor& input);
/// x above 0, and otherwise negative_slope times x.
[[nodiscard]] Tensor leaky_relu(const Tensor& input, const LeakyReLUOptions& options = {});
/// x above 0, and otherwise alpha (exp(x) - 1).
[[nodiscard]] Tensor elu(const Tensor& input, const ELUOptions& options = {});
/// log(1 + exp(beta x)) / beta.
[[nodiscard]] Tensor softplus(const Tensor& input, const SoftplusOptions& options = {});
/// log(sigmoid(input)), without overflow.
[[nodiscard]] Tensor logsigmoid(const Tensor& input);

/// Gives its input back.
struct Identity : Module {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return x; }
};

/// relu() as a layer.
struct ReLU : Module {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return relu(x); }
};

/// tanh() as a layer.
struct Tanh : Module {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return tanh(x); }
};

/// sigmoid() as a layer.
struct Sigmoid : Module {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return sigmoid(x); }
};

/// silu() as a layer.
struct SiLU : Module {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return silu(x); }
};

/// gelu() as a layer.
class GELU : public Module {
 public:
  explicit GELU(const GELUOptions& options = {}) : options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return gelu(x, options_); }

 private:
  GELUOptions options_;
};

/// leaky_relu() as a layer.
class LeakyReLU : public Module {
 public:
  explicit LeakyReLU(const LeakyReLUOptions& options = {}) : options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return leaky_relu(x, options_); }

 private:
  LeakyReLUOptions options_;
};

/// elu() as a layer.
class ELU : public Module {
 public:
  explicit ELU(const ELUOptions& options = {}) : options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return elu(x, options_); }

 private:
  ELUOptions options_;
};

/// softplus() as a layer.
class Softplus : public Module {
 public:
  explicit Softplus(const SoftplusOptions& options = {}) : options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return softplus(x, options_); }

 private:
  SoftplusOptions options_;
};

/// softmax() as a layer.
class Softmax : public Module {
 public:
  explicit Softmax(int64_t dim) : dim_(dim) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return softmax(x, dim_); }

 private:
  int64_t dim_;
};

/// log_softmax() as a layer.
class LogSoftmax : public Module {
 public:
  explicit LogSoftmax(int64_t dim) : dim_(dim) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return log_softmax(x, dim_); }

 private:
  int64_t dim_;
};

}  // namespace ebb::nn
