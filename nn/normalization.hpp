#pragma once

// Normalizations within each sample. A mean that is large beside the spread costs them no accuracy.

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For layer_norm() and group_norm().
struct NormFuncOptions {
  double eps = 1e-5;
};

/// Standardizes over the last dimensions, which have `normalized_shape`, as the optional weight and bias do.
[[nodiscard]] Tensor layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight = {},
                                const Tensor& bias = {}, const NormFuncOptions& options = {});

/// Standardizes each group of channels of input [batch, channels, ...]. The weight and bias are [channels].
[[nodiscard]] Tensor group_norm(const Tensor& input, int64_t num_groups, const Tensor& weight = {},
                                const Tensor& bias = {}, const NormFuncOptions& options = {});

/// For rms_norm().
struct RMSNormFuncOptions {
  /// Defaults to the precision of the dtype that it computes in.
  std::optional<double> eps{};
};

/// Divides by the root mean square over the last dimensions.
[[nodiscard]] Tensor rms_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight = {},
                              const RMSNormFuncOptions& options = {});

/// For LayerNorm.
struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

/// layer_norm() as a layer, with its parameters.
class LayerNorm : public HookedModule {
 public:
  explicit LayerNorm(const Dims& normalized_shape, const LayerNormOptions& options = {});
  explicit LayerNorm(std::initializer_list<int64_t> normalized_shape) : LayerNorm(Dims(normalized_shape)) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const {
    return hooked(layer_norm, x, shape_, weight, bias, NormFuncOptions{eps_});
  }

  const Tensor& weight;
  const Tensor& bias;

 private:
  Dims shape_;
  double eps_;
};

/// For GroupNorm.
struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
};

/// group_norm() as a layer, with its parameters.
class GroupNorm : public HookedModule {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});
  [[nodiscard]] Tensor operator()(const Tensor& x) const {
    return hooked(group_norm, x, groups_, weight, bias, NormFuncOptions{eps_});
  }

  const Tensor& weight;
  const Tensor& bias;

 private:
  int64_t groups_;
  double eps_;
};

/// For RMSNorm.
struct RMSNormOptions {
  std::optional<double> eps{};
  bool elementwise_affine = true;
};

/// rms_norm() as a layer, with its parameters.
class RMSNorm : public HookedModule {
 public:
  explicit RMSNorm(const Dims& normalized_shape, const RMSNormOptions& options = {});
  explicit RMSNorm(std::initializer_list<int64_t> normalized_shape) : RMSNorm(Dims(normalized_shape)) {}
  [[nodiscard]] Tensor operator()(const Tensor& x) const {
    return hooked(rms_norm, x, shape_, weight, RMSNormFuncOptions{eps_});
  }

  const Tensor& weight;

 private:
  Dims shape_;
  std::optional<double> eps_;
};

}  // namespace ebb::nn
