#include <algorithm>
#include <cmath>
#include <ebb/autograd/checkpoint.hpp>
#include <ebb/nn/attention.hpp>
#include <ebb/nn/detail/attention_weights.hpp>
#include <ebb/nn/detail/checks.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/ops/fused.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

constexpr std::string_view kAttention = "scaled_dot_product_attention";

/// Without the fused kernel, longer sequences go in blocks of this many queries, whose weights are computed again for
/// the gradient.
constexpr int64_t kBlock = 256;

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask) {
  check(std::min({query.dim(), key.dim(), value.dim()}) >= 2 && query.size(-1) == key.size(-1) &&
            key.size(-2) == value.size(-2),
        kAttention, "expected [..., queries, features], [..., keys, features] and [..., keys, size], got ",
        query.shape(), ", ", key.shape(), " and ", value.shape());
  check_floating_point(kAttention, query.dtype());
  check_same_downcast_dtype(kAttention, query, key);
  check_same_downcast_dtype(kAttention, query, value);
  const auto batch_of = [](Shape shape) {
    shape[-2] = shape[-1] = 1;
    return shape;
  };
  Shape scores = broadcast_shapes(kAttention, batch_of(query.shape()), batch_of(key.shape()));
  broadcast_shapes(kAttention, scores, batch_of(value.shape()));
  scores[-2] = query.size(-2);
  scores[-1] = key.size(-2);
  if (!mask.defined()) return;
  check_mask(kAttention, mask);
  check(broadcasts_to(mask.shape(), scores), kAttention, "a mask of shape ", mask.shape(),
        " does not fit scores of shape ", scores);
}

/// A range of a mask along `dim`, unless it broadcasts there.
Tensor part_of(const Tensor& mask, int64_t dim, int64_t start, int64_t end) {
  return mask.defined() && mask.dim() >= -dim && mask.size(dim) != 1 ? mask.slice(dim, start, end) : mask;
}

bool suits_kernel(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
  const auto suits = [](const Tensor& operand) { return operand.numel() > 0 && operand.dim() <= 4; };
  return suits(query) && suits(key) && suits(value) && options.dropout_p == 0 && !is_recorded({options.attn_mask}) &&
         is_supported(Attention{scale_of(options, query), options.is_causal}, {query, key, value, options.attn_mask});
}

Tensor attend_in_kernel(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
  Shape batch{1, 1};
  for (const Tensor& operand : {query, key, value}) {
    batch = broadcast_shapes(kAttention, batch, Shape(std::span(operand.shape().begin(), operand.shape().end() - 2)));
  }
  const auto as_heads = [&](const Tensor& operand) {
    return downcast(operand).expand({batch[0], batch[1], operand.size(-2), operand.size(-1)});
  };
  const Tensor& mask = options.attn_mask;
  const Attention primitive{scale_of(options, query), options.is_causal};
  const Tensor result = attend(primitive, as_heads(query), as_heads(key), as_heads(value),
                               mask.defined() ? additive_mask(mask, true, widened(query.dtype())) : mask);
  return result.reshape(
      Shape(std::span(result.shape().end() - std::max({query.dim(), key.dim(), value.dim()}), result.shape().end())));
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  check_operands(query, key, value, options.attn_mask);
  check_probability(kAttention, options.dropout_p);
  if (suits_kernel(query, key, value, options)) return attend_in_kernel(query, key, value, options);
  if (query.size(-2) <= kBlock) return matmul(attention_weights(query, key, options), value);

  Tensors blocks;
  for (int64_t first = 0; first < query.size(-2); first += kBlock) {
    const auto attend_block = [first, options](const Tensor& queries, const Tensor& keys, const Tensor& values,
                                               const Tensor& mask) {
      const int64_t seen = options.is_causal ? first + kBlock : keys.size(-2);
      AttentionOptions own = options;
      own.attn_mask = part_of(part_of(mask, -2, first, first + kBlock), -1, 0, seen);
      return matmul(attention_weights(queries.slice(-2, first, first + kBlock), keys.slice(-2, 0, seen), own, first),
                    values.slice(-2, 0, seen));
    };
    blocks.push_back(ebb::checkpoint(attend_block, query, key, value, options.attn_mask));
  }
  return cat(blocks, -2);
}

}  // namespace ebb::nn
