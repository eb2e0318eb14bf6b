#pragma once

#include <ebb/nn/activation.hpp>
#include <ebb/nn/module_list.hpp>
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

/// For TransformerEncoderLayer and TransformerDecoderLayer.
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
using TransformerDecoderLayerOptions = TransformerEncoderLayerOptions;

/// As in MultiheadAttentionCall.
struct TransformerEncoderLayerCall {
  Tensor src_mask{};
  Tensor src_key_padding_mask{};
  bool is_causal = false;
};

/// Self-attention and a feed-forward block, each with a residual connection and a LayerNorm.
class TransformerEncoderLayer : public HookedModule {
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
  friend class TransformerEncoder;

  int64_t heads_;
  TransformerEncoderLayerOptions options_;
};

/// As in MultiheadAttentionCall. The target attends to itself, and then to the memory.
struct TransformerDecoderLayerCall {
  Tensor tgt_mask{};
  Tensor memory_mask{};
  Tensor tgt_key_padding_mask{};
  Tensor memory_key_padding_mask{};
  bool tgt_is_causal = false;
  bool memory_is_causal = false;
};

/// The same with a third block between the two, which attends to an encoder's output.
class TransformerDecoderLayer : public HookedModule {
 public:
  TransformerDecoderLayer(int64_t d_model, int64_t nhead, const TransformerDecoderLayerOptions& options = {});

  [[nodiscard]] Tensor operator()(const Tensor& tgt, const Tensor& memory,
                                  const TransformerDecoderLayerCall& masks = {}) const;

  MultiheadAttention& self_attn;
  MultiheadAttention& multihead_attn;
  Linear& linear1;
  Linear& linear2;
  LayerNorm& norm1;
  LayerNorm& norm2;
  LayerNorm& norm3;

 private:
  friend class TransformerDecoder;

  int64_t heads_;
  TransformerDecoderLayerOptions options_;
};

/// Copies of one layer, which all start with its weights, and perhaps a last norm.
class TransformerEncoder : public HookedModule {
 public:
  TransformerEncoder(const TransformerEncoderLayer& layer, int64_t num_layers, std::optional<LayerNorm> last_norm = {});

  [[nodiscard]] Tensor operator()(const Tensor& src, const TransformerEncoderLayerCall& masks = {}) const;

  ModuleList<TransformerEncoderLayer>& layers;
  /// Null if there is none.
  LayerNorm* const norm;
};

/// The same for the decoder.
class TransformerDecoder : public HookedModule {
 public:
  TransformerDecoder(const TransformerDecoderLayer& layer, int64_t num_layers, std::optional<LayerNorm> last_norm = {});

  [[nodiscard]] Tensor operator()(const Tensor& tgt, const Tensor& memory,
                                  const TransformerDecoderLayerCall& masks = {}) const;

  ModuleList<TransformerDecoderLayer>& layers;
  LayerNorm* const norm;
};

/// For Transformer. Those after the first two are as for its layers.
struct TransformerOptions {
  int64_t num_encoder_layers = 6;
  int64_t num_decoder_layers = 6;
  int64_t dim_feedforward = 2048;
  double dropout = 0.1;
  Activation activation = relu;
  double layer_norm_eps = 1e-5;
  bool batch_first = false;
  bool norm_first = false;
  bool bias = true;
};

/// The masks of the encoder's and the decoder's layers.
struct TransformerCall {
  Tensor src_mask{};
  Tensor tgt_mask{};
  Tensor memory_mask{};
  Tensor src_key_padding_mask{};
  Tensor tgt_key_padding_mask{};
  Tensor memory_key_padding_mask{};
  bool src_is_causal = false;
  bool tgt_is_causal = false;
  bool memory_is_causal = false;
};

/// An encoder and a decoder, each with a last norm. Each matrix starts with Xavier's uniform weights.
class Transformer : public HookedModule {
 public:
  Transformer(int64_t d_model, int64_t nhead, const TransformerOptions& options = {});

  [[nodiscard]] Tensor operator()(const Tensor& src, const Tensor& tgt, const TransformerCall& masks = {}) const;

  TransformerEncoder& encoder;
  TransformerDecoder& decoder;
};

}  // namespace ebb::nn
