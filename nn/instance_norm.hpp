#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For instance_norm().
struct InstanceNormFuncOptions {
  bool use_input_stats = true;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Standardizes each channel of each sample of input [batch, channels, ...], and moves any running statistics towards
/// the mean of the samples'. Without `use_input_stats`, it uses the running ones. All four vectors may be undefined.
[[nodiscard]] Tensor instance_norm(const Tensor& input, const Tensor& running_mean = {}, const Tensor& running_var = {},
                                   const Tensor& weight = {}, const Tensor& bias = {},
                                   const InstanceNormFuncOptions& options = {});

/// For the three layers.
struct InstanceNormOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;
};

/// The base of those layers. They also take one sample without a batch dimension.
class InstanceNorm : public HookedModule {
 public:
  [[nodiscard]] Tensor operator()(const Tensor& x) const;

  /// [channels]. Those that the options leave out are undefined.
  const Tensor& weight;
  const Tensor& bias;
  const Tensor& running_mean;
  const Tensor& running_var;

 protected:
  InstanceNorm(int64_t rank, int64_t num_features, const InstanceNormOptions& options);

 private:
  int64_t rank_;
  InstanceNormOptions options_;
};

/// For [batch, channels, length].
struct InstanceNorm1d : InstanceNorm {
  explicit InstanceNorm1d(int64_t num_features, const InstanceNormOptions& options = {})
      : InstanceNorm(1, num_features, options) {}
};

/// For [batch, channels, height, width].
struct InstanceNorm2d : InstanceNorm {
  explicit InstanceNorm2d(int64_t num_features, const InstanceNormOptions& options = {})
      : InstanceNorm(2, num_features, options) {}
};

/// For [batch, channels, depth, height, width].
struct InstanceNorm3d : InstanceNorm {
  explicit InstanceNorm3d(int64_t num_features, const InstanceNormOptions& options = {})
      : InstanceNorm(3, num_features, options) {}
};

}  // namespace ebb::nn
