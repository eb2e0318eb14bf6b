#pragma once

#include <cmath>
#include <ebb/nn/attention.hpp>
#include <ebb/tensor/core/check.hpp>

namespace ebb::detail {

inline double scale_of(const nn::AttentionOptions& options, const Tensor& query) {
  return options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
}

inline void check_mask(std::string_view op, const Tensor& mask) {
  check(mask.dtype() == DType::boolean || is_floating_point(mask.dtype()), op,
        "a mask must be bool or floating-point, got ", mask.dtype());
}

/// The weights [..., queries, keys] after dropout. The first query has position `first_query` in its sequence.
Tensor attention_weights(const Tensor& query, const Tensor& key, const nn::AttentionOptions& options,
                         int64_t first_query = 0);

/// A mask to add to scores of `dtype`, from a bool one that is `allowed` where a query may look.
Tensor additive_mask(const Tensor& mask, bool allowed, DType dtype);

}  // namespace ebb::detail
