#include <cmath>
#include <ebb/nn/detail/attention_weights.hpp>
#include <ebb/tensor/core/autocast.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/ops/fused.hpp>
#include <limits>

namespace ebb::detail {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

}  // namespace

Tensor additive_mask(const Tensor& mask, bool allowed, DType dtype) {
  if (mask.dtype() != DType::boolean) return mask.to(dtype);
  return where(mask == allowed, zeros({}, {dtype, mask.device()}), kHidden);
}

Attention attention_for(const nn::AttentionOptions& options, const Tensor& query, const Tensor& key) {
  const bool ends_together = options.is_causal && options.causal_alignment == nn::CausalAlignment::lower_right;
  const bool sees_all = ends_together && query.size(-2) <= 1;
  return {options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1)))), options.is_causal && !sees_all,
          ends_together && !sees_all ? key.size(-2) - query.size(-2) : 0, options.dropout_p};
}

Tensor weights_for(const Attention& attention, const Tensor& query, const Tensor& key, const Tensor& mask,
                   const Tensor& seeds) {
  // Scores would overflow f16, and bf16 would leave their differences no digits.
  const auto wide = [](const Tensor& operand) { return downcast(operand).to(widened(operand.dtype())); };
  const DType dtype = downcast(query.dtype());
  const std::array factors{wide(query), wide(key)};
  const Autocast off({.enabled = false});
  const Tensor added = mask.defined() ? additive_mask(mask, true, factors[0].dtype()) : mask;
  return attention_weights(attention, factors[0], factors[1], added, seeds).to(dtype);
}

}  // namespace ebb::detail
