#pragma once

#include <ebb/nn/attention.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/primitives/primitives.hpp>

namespace ebb::detail {

Attention attention_for(const nn::AttentionOptions& options, const Tensor& query, const Tensor& key);

inline void check_mask(std::string_view op, const Tensor& mask) {
  check(mask.dtype() == DType::boolean || is_floating_point(mask.dtype()), op,
        "a mask must be bool or floating-point, got ", mask.dtype());
}

/// attention_weights() for any mask, and in the dtype of a product.
Tensor weights_for(const Attention& attention, const Tensor& query, const Tensor& key, const Tensor& mask,
                   const Tensor& seeds);

/// A mask to add to scores of `dtype`, from a bool one that is `allowed` where a query may look.
Tensor additive_mask(const Tensor& mask, bool allowed, DType dtype);

}  // namespace ebb::detail
