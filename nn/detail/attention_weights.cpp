#include <cmath>
#include <ebb/nn/detail/attention_weights.hpp>
#include <ebb/nn/dropout.hpp>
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

Tensor attention_weights(const Tensor& query, const Tensor& key, const nn::AttentionOptions& options,
                         int64_t first_query) {
  const double scale = scale_of(options, query);
  // Scores would overflow f16, and bf16 would leave their differences no digits.
  const auto wide = [](const Tensor& operand) { return downcast(operand).to(widened(operand.dtype())); };
  const DType dtype = downcast(query.dtype());
  const std::array factors{wide(query), wide(key)};
  const Autocast off({.enabled = false});
  const Tensor mask =
      options.attn_mask.defined() ? additive_mask(options.attn_mask, true, factors[0].dtype()) : Tensor();
  const Tensor weights =
      attention_weights(Attention{scale, options.is_causal}, factors[0], factors[1], mask, first_query);
  return nn::dropout(weights, {options.dropout_p}).to(dtype);
}

}  // namespace ebb::detail
