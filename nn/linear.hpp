#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// input [..., in] × weight [out, in]ᵀ + bias [out]. The bias may be undefined.
/// A weight of [in] gives one output, without a dimension for it. The weight may also be a quantized one.
[[nodiscard]] Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

/// For Linear.
struct LinearOptions {
  bool bias = true;
};

/// linear() as a layer, with its parameters.
class Linear : public HookedModule {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});

  [[nodiscard]] Tensor operator()(const Tensor& x) const;

  /// [out, in], and [out] or undefined.
  const Tensor& weight;
  const Tensor& bias;
};

}  // namespace ebb::nn
