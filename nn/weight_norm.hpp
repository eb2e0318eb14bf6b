#pragma once

// Weights that are computed from other tensors, as in torch.nn.utils. The layer must take hooks. Its weight is then
// defined only during a call. Both functions give the layer back, so they fit inside add().

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For weight_norm().
struct WeightNormOptions {
  std::string name = "weight";
  /// Each slice along it has a norm of its own. With none, the whole weight has one.
  std::optional<int64_t> dim = 0;
};

/// For spectral_norm().
struct SpectralNormOptions {
  std::string name = "weight";
  /// In each call in training mode.
  int64_t n_power_iterations = 1;
  double eps = 1e-12;
  /// That of the outputs. By default 1 for a transposed convolution, and otherwise 0.
  std::optional<int64_t> dim{};
};

}  // namespace ebb::nn

namespace ebb::detail {
void add_weight_norm(nn::Module& layer, const nn::WeightNormOptions& options);
void add_spectral_norm(nn::Module& layer, const nn::SpectralNormOptions& options);
}  // namespace ebb::detail

namespace ebb::nn {

/// Trains a weight's magnitude and direction apart, as the parameters weight_g and weight_v.
template <class Layer>
Layer weight_norm(Layer&& layer, const WeightNormOptions& options = {}) {
  detail::add_weight_norm(layer, options);
  return std::forward<Layer>(layer);
}

/// Divides the parameter weight_orig by its largest singular value, which the buffers weight_u and weight_v track.
template <class Layer>
Layer spectral_norm(Layer&& layer, const SpectralNormOptions& options = {}) {
  detail::add_spectral_norm(layer, options);
  return std::forward<Layer>(layer);
}

/// These make a plain parameter of the weight's present value.
void remove_weight_norm(Module& layer, const std::string& name = "weight");
void remove_spectral_norm(Module& layer, const std::string& name = "weight");

}  // namespace ebb::nn
