#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// input [..., in] × weight [out, in]ᵀ + bias [out]. The bias may be undefined.
/// A weight of [in] gives one output, without a dimension for it. The weight may also be a quantized one.
[[nodiscard]] Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

/// For Linear.
struct LinearOptions {
  bool bias = true;
  /// Stores the weight as [in, out], as GPT-2's files do.
  bool transposed = false;
};

/// linear() as a layer, with its parameters.
class Linear : public HookedModule {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});

  [[nodiscard]] Tensor operator()(const Tensor& x) const;

  int64_t in_features() const { return in_features_; }
  int64_t out_features() const { return out_features_; }
  bool is_transposed() const { return is_transposed_; }

  /// [out, in], and [out] or undefined.
  const Tensor& weight;
  const Tensor& bias;

 private:
  int64_t in_features_, out_features_;
  bool is_transposed_;
};

}  // namespace ebb::nn
