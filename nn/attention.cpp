#include <algorithm>
#include <cmath>
#include <ebb/autograd/checkpoint.hpp>
#include <ebb/autograd/detail/node.hpp>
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

void check_groups(const Tensor& query, const Tensor& key, const Tensor& value) {
  const auto divides = [&](const Tensor& operand) {
    return operand.dim() >= 3 && operand.size(-3) > 0 && query.size(-3) % operand.size(-3) == 0;
  };
  check(query.dim() >= 3 && divides(key) && divides(value), kAttention,
        "with enable_gqa, the key's and the value's heads in dimension -3 must divide the query's, got ", query.shape(),
        ", ", key.shape(), " and ", value.shape());
}

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
  check(std::min({query.dim(), key.dim(), value.dim()}) >= 2 && query.size(-1) == key.size(-1) &&
            key.size(-2) == value.size(-2),
        kAttention, "expected [..., queries, features], [..., keys, features] and [..., keys, size], got ",
        query.shape(), ", ", key.shape(), " and ", value.shape());
  check_floating_point(kAttention, query.dtype());
  check_same_downcast_dtype(kAttention, query, key);
  check_same_downcast_dtype(kAttention, query, value);
  if (options.enable_gqa) check_groups(query, key, value);
  const auto batch_of = [&](Shape shape) {
    shape[-2] = shape[-1] = 1;
    if (options.enable_gqa) shape[-3] = query.size(-3);
    return shape;
  };
  Shape scores = broadcast_shapes(kAttention, batch_of(query.shape()), batch_of(key.shape()));
  broadcast_shapes(kAttention, scores, batch_of(value.shape()));
  scores[-2] = query.size(-2);
  scores[-1] = key.size(-2);
  const Tensor& mask = options.attn_mask;
  if (!mask.defined()) return;
  check_mask(kAttention, mask);
  check(broadcasts_to(mask.shape(), scores), kAttention, "a mask of shape ", mask.shape(),
        " does not fit scores of shape ", scores);
}

/// A range of a mask along `dim`, unless it broadcasts there.
Tensor part_of(const Tensor& mask, int64_t dim, int64_t start, int64_t end) {
  return mask.defined() && mask.dim() >= -dim && mask.size(dim) != 1 ? mask.slice(dim, start, end) : mask;
}

/// Under f16 autocast, and after it, the gradients of halves are f32.
bool has_wide_gradient(const Tensor& operand) {
  const Edge edge = edge_of(operand);
  return get_autocast_dtype() == DType::f16 ||
         (edge.node && !edge.node->is_leaf() && edge.node->widens(operand.dtype()));
}

/// The operands as the kernels take them: [batch, heads, rows, columns], in the dtype of a product.
struct Heads {
  Heads(const Tensor& query, const Tensor& key, const Tensor& value, bool are_grouped) {
    Shape batch{1, 1};
    for (const Tensor& operand : {query, key, value}) {
      Shape own = batch_of(operand.shape());
      if (are_grouped) own[-1] = query.size(-3);
      batch = broadcast_shapes(kAttention, batch, own);
      rank = std::max(rank, operand.dim());
    }
    const auto expanded = [&](const Tensor& operand) {
      const int64_t count = are_grouped ? operand.size(-3) : batch[1];
      return downcast(operand).expand({batch[0], count, operand.size(-2), operand.size(-1)});
    };
    queries = expanded(query);
    keys = expanded(key);
    values = expanded(value);
  }

  Tensor ungrouped(const Tensor& operand) const {
    return repeat_heads(operand, queries.size(1))
        .expand({queries.size(0), queries.size(1), operand.size(2), operand.size(3)});
  }
  Tensor in_callers_rank(const Tensor& result) const {
    return result.reshape(Shape(std::span(result.shape().end() - rank, result.shape().end())));
  }

  Tensor queries, keys, values;
  int64_t rank = 0;
};

/// Undefined if the backend has no kernel for the call.
Tensor attend_in_kernel(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
  const auto suits = [](const Tensor& operand) { return operand.numel() > 0 && operand.dim() <= 4; };
  const Tensor& mask = options.attn_mask;
  if (!suits(query) || !suits(key) || !suits(value) || is_recorded({mask})) return {};
  const Attention attention{scale_of(options, query), options.is_causal};
  const FlashAttention flash{attention, options.dropout_p, is_recorded({query, key, value})};
  const bool widens = flash.needs_gradient && std::ranges::any_of(std::array{query, key, value}, has_wide_gradient);
  const bool may_flash = is_half(downcast(query.dtype())) && options.dropout_p < 1 && !widens;
  if (options.dropout_p > 0 && !may_flash) return {};

  const Heads heads(query, key, value, options.enable_gqa);
  const auto added = [&] { return mask.defined() ? additive_mask(mask, true, widened(query.dtype())) : mask; };
  if (may_flash && supports_flash(flash, heads.queries, heads.keys, heads.values, mask)) {
    const Tensor own = mask.defined() && mask.dtype() == DType::boolean ? mask : added();
    return heads.in_callers_rank(attend_in_halves(flash, heads.queries, heads.keys, heads.values, own));
  }
  if (options.dropout_p > 0 || !is_supported(attention, {heads.queries, heads.keys, heads.values, mask})) return {};
  if (!options.enable_gqa)
    return heads.in_callers_rank(attend(attention, heads.queries, heads.keys, heads.values, added()));
  return heads.in_callers_rank(
      attend(attention, heads.queries, heads.ungrouped(heads.keys), heads.ungrouped(heads.values), added()));
}

Tensor attend_in_blocks(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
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

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  check_operands(query, key, value, options);
  check_probability(kAttention, options.dropout_p);
  if (Tensor result = attend_in_kernel(query, key, value, options); result.defined()) return result;
  if (!options.enable_gqa) return attend_in_blocks(query, key, value, options);
  return attend_in_blocks(query, repeat_heads(key, query.size(-3)), repeat_heads(value, query.size(-3)), options);
}

}  // namespace ebb::nn
