#include <cmath>
#include <ebb/nn/attention.hpp>
#include <ebb/nn/padding.hpp>
#include <ebb/onnx/operators/table.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/softmax.hpp>

namespace ebb::detail::onnx {
namespace {

/// [batch, heads, length, features].
Tensor in_heads(const Tensor& x, int64_t heads) {
  expect(x.dim() == 3 || x.dim() == 4, "expected 3 or 4 dimensions, got shape ", x.shape());
  return x.dim() == 4 ? x : x.unflatten(2, {heads, -1}).transpose(1, 2);
}

Tensor as_given(const Tensor& heads, const Tensor& model) {
  return model.dim() == 4 ? heads : heads.transpose(1, 2).flatten(2);
}

/// Which keys each query may see by its position. Undefined if all.
Tensor allowed_by_position(const Call& call, int64_t queries, int64_t keys, bool is_causal) {
  const int64_t left = call.integer("left_window_size", -1);
  const int64_t right = is_causal ? 0 : call.integer("right_window_size", -1);
  if (left < 0 && right < 0 && !call.has(6)) return {};
  const TensorOptions here{.device = call.device()};
  const Tensor key_places = arange(keys, here);
  const Tensor filled = call.has(6) ? along(call[6], 0, 4) : Tensor();
  const Tensor first = call.has(6) ? filled - queries : full({}, call.has(4) ? call[4].size(2) : 0, here);
  const Tensor ahead = key_places - (arange(queries, here).unsqueeze(1) + first);
  Tensor allowed = ahead <= (right >= 0 ? right : std::numeric_limits<int64_t>::max());
  if (left >= 0) allowed = allowed & (ahead >= -left);
  return call.has(6) ? allowed & (key_places < filled) : allowed;
}

/// What is added to the scores. It may be undefined.
Tensor bias_for(const Call& call, const Tensor& q, int64_t keys, bool is_causal) {
  const Tensor zero = zeros({}, {q.dtype(), q.device()});
  Tensor bias = call[3];
  if (bias.defined() && bias.dtype() == DType::boolean) bias = where(bias, zero, -INFINITY);
  if (bias.defined() && bias.size(-1) < keys) bias = nn::pad(bias, {0, keys - bias.size(-1)}, {.value = -INFINITY});
  const Tensor allowed = allowed_by_position(call, q.size(2), keys, is_causal);
  return allowed.defined() ? where(allowed, bias.defined() ? bias : zero, -INFINITY) : bias;
}

/// The output, and the scores at the stage that the node asks for.
std::array<Tensor, 2> attend_in_steps(const Call& call, const Tensor& q, const Tensor& k, const Tensor& v,
                                      double scale) {
  expect(k.size(1) > 0, "it has no heads");
  const auto for_each_head = [&](const Tensor& x) { return wide(repeat_interleave(x, q.size(1) / k.size(1), 1)); };
  const double cap = call.real("softcap");
  const Tensor bias = bias_for(call, q, k.size(2), call.flag("is_causal"));
  Tensors stages{matmul(wide(q), for_each_head(k).transpose(2, 3)) * scale};
  stages.push_back(cap > 0 ? tanh(stages[0] / cap) * cap : stages[0]);
  stages.push_back(bias.defined() ? stages[1] + bias : stages[1]);
  const Tensor is_blind = amax(stages[2], -1, {.keepdim = true}) == -INFINITY;
  stages.push_back(where(is_blind, 0, softmax(where(is_blind, 0, stages[2]), -1)));
  return {matmul(stages[3], for_each_head(v)).to(q.dtype()),
          stages.at(call.integer("qk_matmul_output_mode")).to(q.dtype())};
}

Values run_attention(const Call& call) {
  const Tensor q = in_heads(call[0], call.integer("q_num_heads"));
  const auto after_past = [&](size_t fresh, size_t past) {
    const Tensor heads = in_heads(call[fresh], call.integer("kv_num_heads"));
    return call.has(past) ? cat({call[past], heads}, 2) : heads;
  };
  const Tensor k = after_past(1, 4);
  const Tensor v = after_past(2, 5);
  const double scale = call.real("scale", 1 / std::sqrt(static_cast<double>(q.size(3))));
  if (call.real("softcap") > 0 || call.wants(3)) {
    const auto [output, scores] = attend_in_steps(call, q, k, v, scale);
    return {as_given(output, call[0]), k, v, scores};
  }
  const bool kernel_masks = call.flag("is_causal") && !call.has(4) && !call.has(6);
  const Tensor bias = bias_for(call, q, k.size(2), call.flag("is_causal") && !kernel_masks);
  const Tensor output = nn::scaled_dot_product_attention(
      q, k, v.to(q.dtype()), {.attn_mask = bias, .is_causal = kernel_masks, .scale = scale, .enable_gqa = true});
  return {as_given(output, call[0]), k, v};
}

Values run_rotary(const Call& call) {
  const Tensor x = in_heads(call[0], call.integer("num_heads"));
  const int64_t width = call.integer("rotary_embedding_dim") > 0 ? call.integer("rotary_embedding_dim") : x.size(3);
  const auto table = [&](size_t index) {
    return wide(call.has(3) ? Tensor(call[index][call[3]]) : call[index]).unsqueeze(1);
  };
  const Tensor cosines = table(1);
  const Tensor sines = table(2);
  const int64_t axis = call.flag("interleaved") ? 4 : 3;
  const Tensors pair = unbind(x.slice(3, 0, width).unflatten(3, axis == 4 ? Shape{-1, 2} : Shape{2, -1}), axis);
  const Tensor turned =
      stack({cosines * pair[0] - sines * pair[1], sines * pair[0] + cosines * pair[1]}, axis).flatten(3).to(x.dtype());
  return {as_given(width < x.size(3) ? cat({turned, x.slice(3, width)}, 3) : turned, call[0])};
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", 3,
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode=0|1|2|3 right_window_size scale "
       "softcap softmax_precision",
       run_attention},
      {"RotaryEmbedding", 3, "interleaved num_heads rotary_embedding_dim", run_rotary},
  };
}

}  // namespace ebb::detail::onnx
