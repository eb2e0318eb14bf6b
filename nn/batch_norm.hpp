#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For batch_norm().
struct BatchNormFuncOptions {
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};

/// Standardizes each channel of input [batch, channels, ...]. In training it uses the batch's statistics, and moves the
/// running ones towards them in place. Otherwise it uses the running ones. All four vectors may be undefined.
Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight = {},
                  const Tensor& bias = {}, const BatchNormFuncOptions& options = {});

/// For the three layers.
struct BatchNormOptions {
  double eps = 1e-5;
  /// Without one, the running statistics are the plain mean over all batches.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;
};

/// The base of those layers.
class BatchNorm : public HookedModule {
 public:
  Tensor operator()(const Tensor& x) const;

  /// [channels], but for the count. Those that the options leave out are undefined.
  const Tensor& weight;
  const Tensor& bias;
  const Tensor& running_mean;
  const Tensor& running_var;
  const Tensor& num_batches_tracked;

 protected:
  BatchNorm(int64_t rank, int64_t num_features, const BatchNormOptions& options);

 private:
  [[nodiscard]] Tensor normalized(const Tensor& x) const;

  int64_t rank_;
  BatchNormOptions options_;
};

/// For [batch, channels] and [batch, channels, length].
struct BatchNorm1d : BatchNorm {
  explicit BatchNorm1d(int64_t num_features, const BatchNormOptions& options = {})
      : BatchNorm(1, num_features, options) {}
};

/// For [batch, channels, height, width]. The result lies channels-last in memory.
struct BatchNorm2d : BatchNorm {
  explicit BatchNorm2d(int64_t num_features, const BatchNormOptions& options = {})
      : BatchNorm(2, num_features, options) {}
};

/// The same for [batch, channels, depth, height, width].
struct BatchNorm3d : BatchNorm {
  explicit BatchNorm3d(int64_t num_features, const BatchNormOptions& options = {})
      : BatchNorm(3, num_features, options) {}
};

}  // namespace ebb::nn
