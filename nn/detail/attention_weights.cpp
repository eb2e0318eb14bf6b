#include <cmath>
#include <ebb/nn/detail/attention_weights.hpp>
#include <ebb/nn/dropout.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/detail/autocast.hpp>
#include <ebb/tensor/detail/element.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/softmax.hpp>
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
  const auto wide = [](const Tensor& operand) { return lowered(operand).to(widened(operand.dtype())); };
  const DType dtype = lowered(query.dtype());
  const std::array factors{wide(query) * scale, wide(key).transpose(-2, -1)};
  const Autocast off({.enabled = false});
  Tensor scores = matmul(factors[0], factors[1]);
  Tensor mask = options.attn_mask.defined() ? additive_mask(options.attn_mask, true, scores.dtype()) : Tensor();
  if (options.is_causal) {
    const TensorOptions where_scores_are{.device = scores.device()};
    const Tensor is_seen = arange(key.size(-2), where_scores_are) <=
                           arange(first_query, first_query + query.size(-2), where_scores_are).unsqueeze(1);
    // Adding -inf would not hide a NaN.
    scores = where(is_seen, scores, mask.defined() ? 0 : kHidden);
    if (mask.defined()) mask = where(is_seen, mask, kHidden);
  }
  Tensor weights;
  if (options.attn_mask.defined()) {
    const Tensor is_blind = all(mask == kHidden, -1, {.keepdim = true});
    weights = softmax(scores + where(is_blind, 0, mask), -1) * ~is_blind;
  } else {
    weights = softmax(scores, -1);
  }
  return nn::dropout(weights, {options.dropout_p}).to(dtype);
}

}  // namespace ebb::detail
