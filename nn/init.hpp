#pragma once

// Initializers. Each writes in place, outside any graph, and returns its argument.

#include <ebb/nn/nonlinearity.hpp>
#include <ebb/tensor/tensor.hpp>

namespace ebb::nn::init {

/// Whether a weight's inputs or its outputs set the variance.
enum class FanMode : uint8_t { fan_in, fan_out };

/// The factor on a standard deviation that makes up for a nonlinearity. `param` is leaky_relu's slope.
double calculate_gain(Nonlinearity nonlinearity, double param = 0.01);

/// Fills with one value, uniformly from [a, b), or from a normal distribution.
Tensor constant_(const Tensor& tensor, Scalar value);
Tensor uniform_(const Tensor& tensor, double a = 0, double b = 1);
Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1);

// These take a weight of [out, in, ...].

/// For kaiming_uniform_() and kaiming_normal_().
struct KaimingOptions {
  /// leaky_relu's slope.
  double a = 0;
  FanMode mode = FanMode::fan_in;
  Nonlinearity nonlinearity = Nonlinearity::leaky_relu;
};

/// With variance gain² / fan.
Tensor kaiming_uniform_(const Tensor& tensor, const KaimingOptions& options = {});
Tensor kaiming_normal_(const Tensor& tensor, const KaimingOptions& options = {});

/// For xavier_uniform_(), xavier_normal_() and orthogonal_().
struct GainOptions {
  double gain = 1;
};

/// With variance 2 gain² / (fan_in + fan_out).
Tensor xavier_uniform_(const Tensor& tensor, const GainOptions& options = {});
Tensor xavier_normal_(const Tensor& tensor, const GainOptions& options = {});

/// With variance 1 / fan_in. The normal one is not truncated.
Tensor lecun_uniform_(const Tensor& tensor);
Tensor lecun_normal_(const Tensor& tensor);

/// Gain times a random matrix with orthonormal rows, or columns if those are fewer. The later dimensions count as one.
Tensor orthogonal_(const Tensor& tensor, const GainOptions& options = {});

}  // namespace ebb::nn::init
