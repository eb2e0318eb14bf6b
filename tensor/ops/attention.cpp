#include <ebb/tensor/core/backend.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/matmul.hpp>
#include <ebb/tensor/ops/fused.hpp>
#include <ebb/tensor/primitives/weight_dropout.hpp>
#include <ebb/tensor/random.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/softmax.hpp>
#include <ebb/tensor/statistics.hpp>
#include <limits>

namespace ebb::detail {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// WeightDropout::keeps() for each seed and each of `count` keys.
Tensor kept_weights(const WeightDropout& dropout, const Tensor& seeds, int64_t count) {
  const auto low = [](const Tensor& x) { return x & int64_t{UINT32_MAX}; };
  const auto mixed = [](const Tensor& x, int shift) { return x ^ bitwise_right_shift(x, shift); };
  Tensor x = low(arange(count, {.device = seeds.device()}) * int64_t{WeightDropout::kStep} + seeds);
  x = low(mixed(x, 16) * int64_t{WeightDropout::kFirstMixer}) ^ bitwise_right_shift(seeds, 32);
  x = low(mixed(x, 13) * int64_t{WeightDropout::kSecondMixer});
  return mixed(x, 16) >= int64_t{dropout.threshold};
}

Tensor allocate_attended(const Tensor& queries, const Tensor& values) {
  Shape shape = queries.shape();
  shape[-1] = values.size(-1);
  return allocate_heads(shape, queries);
}

/// The shape that FlashAttention asks of a mask.
Shape flash_mask_shape(const Attention& attention, const Tensor& queries, const Tensor& keys, const Tensor& mask) {
  const bool differs_by_query = attention.is_causal && mask.dtype() != DType::boolean;
  return broadcast_shapes(Attention::name, mask.shape(), {1, 1, differs_by_query ? queries.size(2) : 1, keys.size(2)});
}

/// A mask in the form that FlashAttention takes, and the queries that it leaves no key.
struct FlashMask {
  static constexpr double kFloor = -6e4;

  FlashMask(const Attention& attention, const Tensor& queries, const Tensor& keys, const Tensor& mask) {
    Tensor seen = mask.expand(flash_mask_shape(attention, queries, keys, mask));
    if (mask.dtype() == DType::boolean) {
      finite = where(seen, zeros({}, {queries.dtype(), seen.device()}), kFloor);
      is_blind = ~sees_any(attention, queries, keys, seen);
      return;
    }
    // A softmax does not change when its row is shifted, so the mask can be brought into the range of any half.
    if (attention.is_causal) seen = where(causal_pattern(queries, keys, 0), seen, kHidden);
    const Tensor largest = amax(seen, -1, {.keepdim = true});
    is_blind = largest == kHidden;
    finite = maximum(where(is_blind, 0, seen - largest), kFloor).to(queries.dtype());
  }

  static Tensor sees_any(const Attention& attention, const Tensor& queries, const Tensor& keys, const Tensor& seen) {
    if (!attention.is_causal) return any(seen, -1, {.keepdim = true});
    if (seen.size(2) > 1) return any(seen & causal_pattern(queries, keys, 0), -1, {.keepdim = true});
    const Tensor last_keys = minimum(arange(queries.size(2), {.device = seen.device()}), keys.size(2) - 1);
    return index_select(cumsum(seen, -1), -1, last_keys).transpose(2, 3) > 0;  // in linear memory
  }

  Tensor finite, is_blind;
};

}  // namespace

Tensor causal_pattern(const Tensor& queries, const Tensor& keys, int64_t first_query) {
  const TensorOptions beside_queries{.device = queries.device()};
  return arange(keys.size(-2), beside_queries) <=
         arange(first_query, first_query + queries.size(-2), beside_queries).unsqueeze(1);
}

Tensor draw_seeds(double dropout, Shape scores, Device device) {
  scores[-1] = 1;
  return dropout > 0 ? randint(0, INT64_MAX, scores, {.device = device}) : Tensor();
}

Tensor with_dense_rows(const Tensor& operand) { return operand.strides()[-1] == 1 ? operand : operand.contiguous(); }

Tensor allocate_heads(const Shape& shape, const Tensor& model) {
  const bool is_interleaved = model.strides()[1] < model.strides()[2];
  return allocate(shape, is_interleaved ? Dims{0, 2, 1, 3} : row_major_order(4), model.dtype(), model.device());
}

Tensor attend(const Attention& primitive, const Tensor& queries, const Tensor& keys, const Tensor& values,
              const Tensor& mask, const Tensor& seeds) {
  const DType dtype = backend(queries.device()).takes_halves(primitive) ? queries.dtype() : widened(queries.dtype());
  const auto prepared = [&](const Tensor& operand) { return with_dense_rows(operand.to(dtype)); };
  const Tensors operands{prepared(queries), prepared(keys), prepared(values),
                         mask.defined() && mask.dtype() != dtype ? mask.to(widened(dtype)) : mask, seeds};
  const Tensor result = allocate_attended(operands[0], values);
  dispatch(primitive, operands, {result});
  return result.to(queries.dtype());
}

bool supports_flash(const FlashAttention& primitive, const Tensor& queries, const Tensor& keys, const Tensor& values,
                    const Tensor& mask) {
  const Tensor expanded =
      mask.defined() ? mask.expand(flash_mask_shape(primitive.attention, queries, keys, mask)) : mask;
  return is_half(queries.dtype()) && is_supported(primitive, {queries, keys, values, expanded});
}

Tensor attend_in_halves(const FlashAttention& primitive, const Tensor& queries, const Tensor& keys,
                        const Tensor& values, const Tensor& mask) {
  const Device device = queries.device();
  std::optional<FlashMask> own;
  if (mask.defined()) own.emplace(primitive.attention, queries, keys, mask);
  const Tensor seed = primitive.dropout > 0 ? randint(0, INT64_MAX, {1}, {.device = device}) : Tensor();
  const Tensor result = allocate_attended(queries, values);
  const Shape rows{queries.size(0), queries.size(1), queries.size(2), 1};
  dispatch(primitive, {queries, keys, values, own ? own->finite : Tensor(), seed},
           {result, primitive.needs_gradient ? allocate(rows, DType::f32, device) : Tensor()});
  return own ? where(own->is_blind, 0, result) : result;
}

Tensor repeat_heads(const Tensor& operand, int64_t heads) {
  if (operand.size(-3) == heads || operand.size(-3) == 1) return operand;
  const Tensor groups = operand.unsqueeze(-3);
  Shape shape = groups.shape();
  shape[-3] = heads / operand.size(-3);
  return groups.expand(shape).flatten(-4, -3);
}

Tensor attention_weights(const Attention& primitive, const Tensor& queries, const Tensor& keys, const Tensor& mask,
                         const Tensor& seeds) {
  Tensor scores = matmul(queries * primitive.scale, keys.transpose(-2, -1));
  Tensor added = mask;
  if (primitive.is_causal) {
    const Tensor is_seen = causal_pattern(queries, keys, primitive.first_query);
    // Adding -inf would not hide a NaN.
    scores = where(is_seen, scores, mask.defined() ? 0 : kHidden);
    if (mask.defined()) added = where(is_seen, mask, kHidden);
  }
  const Tensor is_blind = mask.defined() ? all(added == kHidden, -1, {.keepdim = true}) : Tensor();
  Tensor weights = mask.defined() ? softmax(scores + where(is_blind, 0, added), -1) * ~is_blind : softmax(scores, -1);
  if (!seeds.defined()) return weights;
  const WeightDropout dropout(primitive.dropout);
  return weights * (kept_weights(dropout, seeds, keys.size(-2)).to(weights.dtype()) * dropout.growth);
}

Tensor attend_composed(const Attention& primitive, const Tensor& queries, const Tensor& keys, const Tensor& values,
                       const Tensor& mask, const Tensor& seeds) {
  return matmul(attention_weights(primitive, queries, keys, mask, seeds), values);
}

}  // namespace ebb::detail
