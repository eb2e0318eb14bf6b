#pragma once

#include <ebb/tensor/tensor.hpp>

namespace ebb::nn {

/// For scaled_dot_product_attention().
struct AttentionOptions {
  /// Broadcasts to [..., queries, keys]: bool and true where a query may look, or else added to the scores.
  Tensor attn_mask{};
  /// Applies in evaluation too.
  double dropout_p = 0;
  /// Query i sees the keys up to i. It may be combined with a mask.
  bool is_causal = false;
  /// Defaults to 1 / sqrt(features).
  std::optional<double> scale{};
  /// Lets the key and the value have fewer heads, in dimension -3, than the query. Each then serves a group of
  /// neighbouring heads of the query.
  bool enable_gqa = false;
};

/// softmax(query keyᵀ scale + mask) value, for [..., queries, features], [..., keys, features] and [..., keys, size].
/// A query that may see no key gives zeros. The memory that it takes is linear in the lengths, in training too.
[[nodiscard]] Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                                  const AttentionOptions& options = {});

}  // namespace ebb::nn
