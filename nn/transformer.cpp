#include <ebb/nn/dropout.hpp>
#include <ebb/nn/transformer.hpp>
#include <ebb/tensor/core/check.hpp>

namespace ebb::nn {

using namespace detail;

TransformerEncoderLayer::TransformerEncoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerEncoderLayerOptions& options)
    : self_attn(add(
          "self_attn",
          MultiheadAttention(d_model, nhead,
                             {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}))),
      linear1(add("linear1", Linear(d_model, options.dim_feedforward, {options.bias}))),
      linear2(add("linear2", Linear(options.dim_feedforward, d_model, {options.bias}))),
      norm1(add("norm1", LayerNorm(d_model, {.eps = options.layer_norm_eps, .bias = options.bias}))),
      norm2(add("norm2", LayerNorm(d_model, {.eps = options.layer_norm_eps, .bias = options.bias}))),
      options_(options) {
  check(static_cast<bool>(options.activation), "TransformerEncoderLayer", "the activation is empty");
}

Tensor TransformerEncoderLayer::operator()(const Tensor& src, const TransformerEncoderLayerCall& masks) const {
  const auto dropped = [&](const Tensor& x) { return dropout(x, {options_.dropout, is_training()}); };
  const MultiheadAttentionCall call{.key_padding_mask = masks.src_key_padding_mask,
                                    .need_weights = false,
                                    .attn_mask = masks.src_mask,
                                    .is_causal = masks.is_causal};
  const auto attend = [&](const Tensor& x) { return dropped(self_attn(x, x, x, call).output); };
  const auto feed_forward = [&](const Tensor& x) { return dropped(linear2(dropped(options_.activation(linear1(x))))); };
  if (options_.norm_first) {
    const Tensor x = src + attend(norm1(src));
    return x + feed_forward(norm2(x));
  }
  const Tensor x = norm1(src + attend(src));
  return norm2(x + feed_forward(x));
}

}  // namespace ebb::nn
