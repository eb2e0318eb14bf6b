#pragma once

#include <ebb/nn/activation.hpp>
#include <ebb/nn/multihead_attention.hpp>
#include <ebb/nn/normalization.hpp>
#include <ebb/tensor/elementwise.hpp>

namespace ebb::nn {

/// Any function of a tensor, or nn::gelu.
struct Activation : std::function<Tensor(const Tensor&)> {
  using function::function;
  Activation(Tensor (*with_options)(const Tensor&, const GELUOptions&))
      : function([with_options](const Tensor& x) { return with_options(x, {}); }) {}
};

/// For TransformerEncoderLayer.
struct TransformerEncoderLayerOptions {
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  Activation activation = relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  /// Normalizes what goes into each block, and not each residual sum.
  bool norm_first = false;
  bool bias = true;
};

/// As in MultiheadAttentionCall.
struct TransformerEncoderLayerCall {
  Tensor src_mask{};
  Tensor src_key_padding_mask{};
  bool is_causal = false;
};

/// Self-attention and a feed-forward block, each with a residual connection and a LayerNorm.
class TransformerEncoderLayer : public Module {
 public:
  TransformerEncoderLayer(int64_t d_model, int64_t nhead, const TransformerEncoderLayerOptions& options = {});

  /// `src` is laid out as for MultiheadAttention, and so is the result.
  [[nodiscard]] Tensor operator()(const Tensor& src, const TransformerEncoderLayerCall& masks = {}) const;

  MultiheadAttention& self_attn;
  Linear& linear1;
  Linear& linear2;
  LayerNorm& norm1;
  LayerNorm& norm2;

 private:
  TransformerEncoderLayerOptions options_;
};

}  // namespace ebb::nn
