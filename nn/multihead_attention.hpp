#pragma once

#include <ebb/nn/linear.hpp>

namespace ebb::nn {

/// For MultiheadAttention.
struct MultiheadAttentionOptions {
  /// Of the attention weights, in training.
  double dropout = 0;
  bool bias = true;
  /// The features of the keys and the values, if they differ from embed_dim.
  std::optional<int64_t> kdim{};
  std::optional<int64_t> vdim{};
  bool batch_first = false;
};

/// Unlike in scaled_dot_product_attention, a bool mask is true where a query may not look. Other masks are added.
struct MultiheadAttentionCall {
  /// [batch, keys].
  Tensor key_padding_mask{};
  /// False is faster, and keeps the memory linear.
  bool need_weights = true;
  /// [queries, keys] or [batch × heads, queries, keys].
  Tensor attn_mask{};
  bool average_attn_weights = true;
  /// Needs no mask beside it.
  bool is_causal = false;
};

/// What MultiheadAttention gives. The output has the query's shape.
struct AttentionOutput {
  Tensor output;
  /// [batch, queries, keys], or with the heads after the batch. Undefined unless needed.
  Tensor weights;
};

/// Takes [length, batch, features], with batch_first [batch, length, features], or [length, features].
class MultiheadAttention : public HookedModule {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options = {});

  [[nodiscard]] AttentionOutput operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                           const MultiheadAttentionCall& call = {}) const;

  /// All three projections, unless kdim or vdim calls for separate weights.
  const Tensor& in_proj_weight;
  const Tensor& q_proj_weight;
  const Tensor& k_proj_weight;
  const Tensor& v_proj_weight;
  const Tensor& in_proj_bias;
  Linear& out_proj;

 private:
  AttentionOutput attend(const Tensor& query, const Tensor& key, const Tensor& value,
                         const MultiheadAttentionCall& call) const;
  /// The projections of all three, as [batch, heads, length, features].
  [[nodiscard]] Tensors heads_of(const Tensors& sources) const;

  int64_t heads_;
  MultiheadAttentionOptions options_;
};

}  // namespace ebb::nn
