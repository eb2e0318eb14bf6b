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
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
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

/// Returns the shape of the scores, with the whole batch of the result.
Shape check_operands(const Tensor& query, const Tensor& key, const Tensor& value, const AttentionOptions& options) {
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
  scores[-2] = query.size(-2);
  scores[-1] = key.size(-2);
  check(!options.is_causal || options.causal_alignment == CausalAlignment::upper_left || scores[-2] <= scores[-1],
        kAttention, "lower_right needs at least as many keys as queries, got ", scores[-1], " and ", scores[-2]);
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    check_mask(kAttention, mask);
    check(broadcasts_to(mask.shape(), scores), kAttention, "a mask of shape ", mask.shape(),
          " does not fit scores of shape ", scores);
  }
  return broadcast_shapes(kAttention, scores, batch_of(value.shape()));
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
    if (operand.size(1) == queries.size(1)) return operand;
    return repeat_heads(operand, queries.size(1))
        .expand({queries.size(0), queries.size(1), operand.size(2), operand.size(3)});
  }
  Tensor in_callers_rank(const Tensor& result) const {
    return result.reshape(Shape(std::span(result.shape().end() - rank, result.shape().end())));
  }

  Tensor queries, keys, values;
  int64_t rank = 0;
};

/// Undefined if the backend has no such kernel for the call.
Tensor try_in_halves(const Attention& attention, const Heads& heads, Tensor mask) {
  const auto& [queries, keys, values, rank] = heads;
  const FlashAttention flash{{attention.scale, attention.is_causal && attention.first_query == 0},
                             attention.dropout,
                             is_recorded({queries, keys, values})};
  const bool widens = flash.needs_gradient && std::ranges::any_of(std::array{queries, keys, values}, has_wide_gradient);
  if (!is_half(queries.dtype()) || attention.dropout == 1 || widens) return {};
  if (attention.first_query > 0) {
    const Tensor pattern = causal_pattern(queries, keys, attention.first_query);
    if (mask.defined() && mask.dtype() != DType::boolean) return {};
    mask = mask.defined() ? mask & pattern : pattern;
  }
  if (!supports_flash(flash, queries, keys, values, mask)) return {};
  return attend_in_halves(flash, queries, keys, values,
                          mask.defined() && mask.dtype() != DType::boolean ? mask.to(DType::f32) : mask);
}

/// As in generating a token. The heads of a group can then pass for queries of one head, and the keys need no copies.
bool is_one_query_of_groups(const Attention& attention, const Heads& heads, const Tensor& mask) {
  const auto& [queries, keys, values, rank] = heads;
  return queries.size(2) == 1 && keys.size(1) < queries.size(1) && values.size(1) == keys.size(1) &&
         attention.dropout == 0 && (!attention.is_causal || attention.first_query + 1 >= keys.size(2)) &&
         (!mask.defined() || mask.dim() < 3 || mask.size(-3) == 1);
}

Tensor attend_in_kernel(const Attention& attention, const Heads& heads, const Tensor& mask) {
  if (Tensor result = try_in_halves(attention, heads, mask); result.defined()) return result;
  const auto& [queries, keys, values, rank] = heads;
  if (!is_supported(attention, {queries, keys, values, mask})) return {};
  const Tensor added = mask.defined() ? additive_mask(mask, true, widened(queries.dtype())) : mask;
  if (is_one_query_of_groups(attention, heads, mask)) {
    const Tensor groups = queries.reshape({queries.size(0), keys.size(1), -1, queries.size(3)});
    return attend({attention.scale, false}, groups, keys, values, added, {})
        .reshape({queries.size(0), queries.size(1), 1, -1});
  }
  return attend(attention, queries, heads.ungrouped(keys), heads.ungrouped(values), added,
                draw_seeds(attention.dropout, queries.shape(), queries.device()));
}

Tensor attend_in_blocks(const Attention& attention, const Tensor& query, const Tensor& key, const Tensor& value,
                        const Tensor& whole_mask, const Tensor& all_seeds) {
  if (query.size(-2) <= kBlock) return matmul(weights_for(attention, query, key, whole_mask, all_seeds), value);

  Tensors blocks;
  for (int64_t first = 0; first < query.size(-2); first += kBlock) {
    const auto attend_block = [first, attention](const Tensor& queries, const Tensor& keys, const Tensor& values,
                                                 const Tensor& mask, const Tensor& seeds) {
      Attention own = attention;
      own.first_query += first;
      const int64_t seen = own.is_causal ? own.first_query + kBlock : keys.size(-2);
      const auto rows_of = [&](const Tensor& operand) { return part_of(operand, -2, first, first + kBlock); };
      return matmul(weights_for(own, rows_of(queries), keys.slice(-2, 0, seen), part_of(rows_of(mask), -1, 0, seen),
                                rows_of(seeds)),
                    values.slice(-2, 0, seen));
    };
    blocks.push_back(ebb::checkpoint(attend_block, query, key, value, whole_mask, all_seeds));
  }
  return cat(blocks, -2);
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const Shape scores = check_operands(query, key, value, options);
  check_probability(kAttention, options.dropout_p);
  const Attention attention = attention_for(options, query, key);
  if (is_tracing_graph()) {
    return trace_as(kAttention, {query, key, value, options.attn_mask},
                    {{"scale", attention.scale},
                     {"dropout_p", options.dropout_p},
                     {"is_causal", options.is_causal},
                     {"lower_right", options.causal_alignment == CausalAlignment::lower_right},
                     {"enable_gqa", options.enable_gqa}},
                    [&] { return scaled_dot_product_attention(query, key, value, options); });
  }
  const auto suits_kernel = [](const Tensor& operand) { return operand.numel() > 0 && operand.dim() <= 4; };
  if (suits_kernel(query) && suits_kernel(key) && suits_kernel(value) && !is_recorded({options.attn_mask})) {
    const Heads heads(query, key, value, options.enable_gqa);
    if (const Tensor result = attend_in_kernel(attention, heads, options.attn_mask); result.defined())
      return heads.in_callers_rank(result);
  }
  const auto ungrouped = [&](const Tensor& operand) {
    return options.enable_gqa ? repeat_heads(operand, query.size(-3)) : operand;
  };
  return attend_in_blocks(attention, query, ungrouped(key), ungrouped(value), options.attn_mask,
                          draw_seeds(attention.dropout, scores, query.device()));
}

}  // namespace ebb::nn
