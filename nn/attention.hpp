#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::nn {

/// Which query and key are at one position under a causal mask: the first of each, or the last. The second is for new
/// queries against a longer cache of keys.
enum class CausalAlignment : uint8_t { upper_left, lower_right };

/// For scaled_dot_product_attention().
struct AttentionOptions {
  /// Broadcasts to [..., queries, keys]: bool and true where a query may look, or else added to the scores.
  Tensor attn_mask{};
  /// Applies in evaluation too.
  double dropout_p = 0;
  /// Each query sees the keys up to its own position. It may be combined with a mask.
  bool is_causal = false;
  /// Defaults to 1 / sqrt(features).
  std::optional<double> scale{};
  /// Lets the key and the value have fewer heads, in dimension -3, than the query. Each then serves a group of
  /// neighbouring heads of the query.
  bool enable_gqa = false;
  CausalAlignment causal_alignment = CausalAlignment::upper_left;
};

/// softmax(query keyᵀ scale + mask) value, for [..., queries, features], [..., keys, features] and [..., keys, size].
/// A query that may see no key gives zeros. The memory that it takes is linear in the lengths, in training too.
[[nodiscard]] Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                                  const AttentionOptions& options = {});

}  // namespace ebb::nn
