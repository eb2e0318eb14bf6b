#pragma once

#include <ebb/models/architectures/common.hpp>
#include <ebb/models/kv_cache.hpp>

namespace ebb::detail::models {

using ebb::models::KeysAndValues, ebb::models::KVCache;

/// What the layers of a decoder share during one call.
struct DecoderCall {
  /// Each layer calls this once. The operands are [batch, heads, length, features].
  Tensor attend(const Tensor& queries, KeysAndValues own, nn::AttentionOptions options) {
    if (cache != nullptr) own = cache->update(layer++, own);
    options.attn_mask = mask;
    options.is_causal = options.enable_gqa = true;
    options.causal_alignment = nn::CausalAlignment::lower_right;
    return merge_heads(nn::scaled_dot_product_attention(queries, own.keys, own.values, options));
  }

  KVCache* cache;
  /// [batch or 1, length]. Padding is not counted.
  Tensor positions{};
  /// bool [batch, 1, 1, keys], if there is padding.
  Tensor mask{};
  size_t layer = 0;
};

/// A CausalLM without its head.
class Decoder : public nn::Module {
 public:
  virtual Tensor operator()(const Tensor& ids, DecoderCall& call) const = 0;
  virtual const Tensor& embeddings() const = 0;
  virtual const Tensor& last_norm() const = 0;
};

}  // namespace ebb::detail::models
