#include <ebb/nn/detail/attention_weights.hpp>
#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/detail/quantized_weight.hpp>
#include <ebb/nn/init.hpp>
#include <ebb/nn/multihead_attention.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/tensor_impl.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/elementwise.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/ops/fused.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

constexpr std::string_view kMultiheadAttention = "MultiheadAttention";

bool is_packed(int64_t embed_dim, const MultiheadAttentionOptions& options) {
  return options.kdim.value_or(embed_dim) == embed_dim && options.vdim.value_or(embed_dim) == embed_dim;
}

Tensor projection(bool is_wanted, int64_t rows, int64_t columns) {
  check(rows > 0 && columns > 0, kMultiheadAttention, "the numbers of features must be positive");
  return is_wanted ? init::xavier_uniform_(empty({rows, columns})) : Tensor();
}

/// Both masks as one for scores [batch, heads, queries, keys], as scaled_dot_product_attention takes it.
Tensor combined_mask(const MultiheadAttentionCall& call, const Shape& scores, bool is_batched, DType dtype) {
  const auto additive = [&](const Tensor& mask) {
    check_mask(kMultiheadAttention, mask);
    return additive_mask(mask, false, dtype);
  };
  Tensor combined;
  if (const Tensor& mask = call.attn_mask; mask.defined()) {
    const bool is_shared = mask.dim() <= 2;
    check_shape_of(kMultiheadAttention, "attn_mask", mask,
                   is_shared ? Shape{scores[2], scores[3]} : Shape{scores[0] * scores[1], scores[2], scores[3]});
    combined = is_shared ? additive(mask) : additive(mask).reshape(scores);
  }
  if (const Tensor& mask = call.key_padding_mask; mask.defined()) {
    check_shape_of(kMultiheadAttention, "key_padding_mask", mask,
                   is_batched ? Shape{scores[0], scores[3]} : Shape{scores[3]});
    if (!combined.defined() && mask.dtype() == DType::boolean) return (~mask).reshape({scores[0], 1, 1, scores[3]});
    const Tensor padding = additive(mask).reshape({scores[0], 1, 1, scores[3]});
    combined = combined.defined() ? combined + padding : padding;
  }
  return combined;
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads, const MultiheadAttentionOptions& options)
    : HookedModule(Arguments::several),
      in_proj_weight(
          add_linear_weight("in_proj_weight", projection(is_packed(embed_dim, options), 3 * embed_dim, embed_dim))),
      q_proj_weight(add_linear_weight("q_proj_weight", projection(!in_proj_weight.defined(), embed_dim, embed_dim))),
      k_proj_weight(add_linear_weight(
          "k_proj_weight", projection(!in_proj_weight.defined(), embed_dim, options.kdim.value_or(embed_dim)))),
      v_proj_weight(add_linear_weight(
          "v_proj_weight", projection(!in_proj_weight.defined(), embed_dim, options.vdim.value_or(embed_dim)))),
      in_proj_bias(add_parameter("in_proj_bias", options.bias ? zeros({3 * embed_dim}) : Tensor())),
      out_proj(add("out_proj", Linear(embed_dim, embed_dim, {options.bias}))),
      heads_(num_heads),
      options_(options) {
  check(num_heads > 0 && embed_dim % num_heads == 0, kMultiheadAttention, "cannot split ", embed_dim, " features into ",
        num_heads, " heads");
  check_probability(kMultiheadAttention, options.dropout);
  if (options.bias) init::constant_(out_proj.bias, 0);
}

Tensors MultiheadAttention::heads_of(const Tensors& sources) const {
  const std::array own{&q_proj_weight, &k_proj_weight, &v_proj_weight};
  for (size_t i = 0; i < own.size(); ++i)
    check_quantized_width(kMultiheadAttention, *this, in_proj_weight.defined() ? in_proj_weight : *own[i], sources[i]);
  Tensors parts;
  if (in_proj_weight.defined() && same_tensor(sources[0], sources[1]) && same_tensor(sources[0], sources[2])) {
    parts = chunk(linear(sources[0], in_proj_weight, in_proj_bias), 3, -1);
  } else {
    const Tensors weights =
        in_proj_weight.defined() ? chunk(in_proj_weight, 3) : Tensors{q_proj_weight, k_proj_weight, v_proj_weight};
    const Tensors biases = in_proj_bias.defined() ? chunk(in_proj_bias, 3) : Tensors(3);
    for (size_t i = 0; i < 3; ++i) parts.push_back(linear(sources[i], weights[i], biases[i]));
  }
  for (Tensor& part : parts) {
    part = part.dim() == 2 ? part.unsqueeze(0) : part.transpose(0, options_.batch_first ? 0 : 1);
    part = part.unflatten(2, {heads_, part.size(2) / heads_}).transpose(1, 2);
  }
  return parts;
}

AttentionOutput MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                               const MultiheadAttentionCall& call) const {
  AttentionOutput result;
  result.output = hooked([&](const Tensor& x) { return (result = attend(x, key, value, call)).output; }, query);
  return result;
}

AttentionOutput MultiheadAttention::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                           const MultiheadAttentionCall& call) const {
  const auto check_sources = [&](bool holds) {
    check(holds, kMultiheadAttention, "the query, key and value do not belong together: ", query.shape(), ", ",
          key.shape(), " and ", value.shape());
  };
  check_sources((query.dim() == 2 || query.dim() == 3) && key.dim() == query.dim() && value.dim() == query.dim());
  const bool is_batched = query.dim() == 3;
  const Tensors heads = heads_of({query, key, value});
  check_sources(heads[0].size(0) == heads[1].size(0) && heads[1].shape() == heads[2].shape());

  const Shape scores{heads[0].size(0), heads_, heads[0].size(2), heads[1].size(2)};
  const AttentionOptions options{combined_mask(call, scores, is_batched, widened(heads[0].dtype())),
                                 is_training() ? options_.dropout : 0, call.is_causal};
  Tensor weights = call.need_weights
                       ? weights_for(attention_for(options, heads[0], heads[1]), heads[0], heads[1], options.attn_mask,
                                     draw_seeds(options.dropout_p, scores, query.device()))
                       : Tensor();
  const Tensor attended = call.need_weights ? matmul(weights, heads[2])
                                            : scaled_dot_product_attention(heads[0], heads[1], heads[2], options);

  const Tensor merged = attended.transpose(1, 2).transpose(0, options_.batch_first || !is_batched ? 0 : 1).flatten(2);
  if (call.need_weights && call.average_attn_weights) weights = mean(weights, 1);
  if (call.need_weights && !is_batched) weights = weights.squeeze(0);
  return {out_proj(is_batched ? merged : merged.squeeze(0)), weights};
}

}  // namespace ebb::nn
