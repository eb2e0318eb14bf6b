#pragma once

// Activation functions, and the same as layers.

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
/// x tanh(softplus(x)).
[[nodiscard]] Tensor mish(const Tensor& input);
/// 1.0507 elu(x), with an alpha of 1.6733.
[[nodiscard]] Tensor selu(const Tensor& input);
/// x, limited to [0, 6].
[[nodiscard]] Tensor relu6(const Tensor& input);
/// relu6(x + 3) / 6, and x times that.
[[nodiscard]] Tensor hardsigmoid(const Tensor& input);
[[nodiscard]] Tensor hardswish(const Tensor& input);
/// x above 0, and otherwise weight times x. The weight has one value, or one for each position of dimension 1.
[[nodiscard]] Tensor prelu(const Tensor& input, const Tensor& weight);
/// The first half along `dim`, times the sigmoid of the second.
[[nodiscard]] Tensor glu(const Tensor& input, int64_t dim = -1);

/// Gives its input back.
struct Identity : HookedModule {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(std::identity(), x); }
};

/// relu() as a layer.
struct ReLU : HookedModule {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(relu, x); }
};

/// tanh() as a layer.
struct Tanh : HookedModule {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(tanh, x); }
};

/// sigmoid() as a layer.
struct Sigmoid : HookedModule {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(sigmoid, x); }
};

/// silu() as a layer.
struct SiLU : HookedModule {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(silu, x); }
};

/// mish() as a layer.
struct Mish : HookedModule {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(mish, x); }
};

/// selu() as a layer.
struct SELU : HookedModule {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(selu, x); }
};

/// relu6() as a layer.
struct ReLU6 : HookedModule {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(relu6, x); }
};

/// hardsigmoid() as a layer.
struct Hardsigmoid : HookedModule {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(hardsigmoid, x); }
};

/// hardswish() as a layer.
struct Hardswish : HookedModule {
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(hardswish, x); }
};

/// gelu() as a layer.
class GELU : public HookedModule {
 public:
  explicit GELU(const GELUOptions& options = {}) : options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(gelu, x, options_); }

 private:
  GELUOptions options_;
};

/// leaky_relu() as a layer.
class LeakyReLU : public HookedModule {
 public:
  explicit LeakyReLU(const LeakyReLUOptions& options = {}) : options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(leaky_relu, x, options_); }

 private:
  LeakyReLUOptions options_;
};

/// elu() as a layer.
class ELU : public HookedModule {
 public:
  explicit ELU(const ELUOptions& options = {}) : options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(elu, x, options_); }

 private:
  ELUOptions options_;
};

/// softplus() as a layer.
class Softplus : public HookedModule {
 public:
  explicit Softplus(const SoftplusOptions& options = {}) : options_(options) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(softplus, x, options_); }

 private:
  SoftplusOptions options_;
};

/// glu() as a layer.
class GLU : public HookedModule {
 public:
  explicit GLU(int64_t dim = -1) : dim_(dim) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(glu, x, dim_); }

 private:
  int64_t dim_;
};

/// For PReLU.
struct PReLUOptions {
  double init = 0.25;
};

/// prelu() as a layer, with its parameter.
class PReLU : public HookedModule {
 public:
  explicit PReLU(int64_t num_parameters = 1, const PReLUOptions& options = {})
      : weight(add_parameter("weight", full({num_parameters}, options.init))) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(prelu, x, weight); }

  const Tensor& weight;
};

/// softmax() as a layer.
class Softmax : public HookedModule {
 public:
  explicit Softmax(int64_t dim) : dim_(dim) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(softmax, x, dim_); }

 private:
  int64_t dim_;
};

/// log_softmax() as a layer.
class LogSoftmax : public HookedModule {
 public:
  explicit LogSoftmax(int64_t dim) : dim_(dim) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return hooked(log_softmax, x, dim_); }

 private:
  int64_t dim_;
};

}  // namespace ebb::nn
