#pragma once

#include <ebb/nn/attention.hpp>

namespace ebb::detail {

/// The weights [..., queries, keys] after dropout. The first query has position `first_query` in its sequence.
Tensor attention_weights(const Tensor& query, const Tensor& key, const nn::AttentionOptions& options,
                         int64_t first_query = 0);

/// A mask to add to scores of `dtype`, from a bool one that is `allowed` where a query may look.
Tensor additive_mask(const Tensor& mask, bool allowed, DType dtype);

}  // namespace ebb::detail
