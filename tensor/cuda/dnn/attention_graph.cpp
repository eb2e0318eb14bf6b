// cuDNN recognizes attention by the pattern of its operations, so their order and their types are not free.

#include <ebb/tensor/cuda/dnn/graphs.hpp>
#include <limits>

namespace ebb::detail::cuda::dnn {
namespace {

using enum FlashArrays::Place;

constexpr int64_t kHalvesInAlignment = kAlignment / 2;

/// With the heads within the rows, as a projection leaves them.
Array dense_heads(const Array& array) {
  return {{}, array.dtype, array.shape, dense_strides(array.shape, {0, 2, 1, 3})};
}

/// Each row starts at an aligned address. One row may stand for those of all queries.
Array padded_mask(const Array& mask, const Array& queries) {
  Shape padded = mask.shape;
  padded[3] = round_up(padded[3], kHalvesInAlignment);
  Array array{{}, queries.dtype, mask.shape, contiguous_strides(padded)};
  if (mask.shape[2] == 1) array.strides[2] = 0;
  array.shape[2] = queries.shape[2];
  return array;
}

class AttentionBuilder {
 public:
  AttentionBuilder(const FlashAttention& flash, const FlashArrays& arrays)
      : flash_(flash),
        arrays_(arrays),
        half_(type_of(array(kQueries).dtype)),
        queries_(operand(kQueries)),
        keys_(transposed_operand(kKeys)),
        scale_(graph_.host_number(kPlaces)) {
    if (!has(kKeyLengths)) return;
    query_lengths_ = operand(kQueryLengths);
    key_lengths_ = operand(kKeyLengths);
  }

  OperationGraph forward() && {
    const Value scores = masked_scores();
    const Value largest = graph_.reduce(CUDNN_REDUCE_TENSOR_MAX, scores, row_shape());
    const Value powers = apply(CUDNN_POINTWISE_EXP, {apply(CUDNN_POINTWISE_SUB, {scores, largest})});
    const Value sums = graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, powers, row_shape());
    const Value log_sums = apply(CUDNN_POINTWISE_ADD, {largest, apply(CUDNN_POINTWISE_LOG, {sums})});
    if (has(kLogSums)) store(log_sums, kLogSums);
    Value weights = apply(CUDNN_POINTWISE_DIV, {powers, sums});
    if (flash_.dropout > 0) weights = times(times(weights, draw_kept()), graph_.constant(1 / kept_share()));
    store(graph_.matmul(graph_.retyped(weights, half_), operand(kValues)), kResult);
    return std::move(graph_);
  }

  OperationGraph backward(bool is_deterministic) && {
    const bool drops = flash_.dropout > 0;
    const Value kept = drops ? draw_kept() : Value();
    const Value growth = drops ? graph_.constant(1 / kept_share()) : Value();
    const Value upstream = operand(kUpstream);
    const Value mean_slopes =
        times(graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, times(upstream, operand(kResult)), row_shape()),
              graph_.constant(kept_share()));
    graph_.spill(mean_slopes);

    const Value weights = apply(CUDNN_POINTWISE_EXP, {masked_scores(operand(kLogSums))});
    store_over_queries(drops ? times(times(weights, kept), growth) : weights, upstream, kValuesGrad);

    Value slopes = graph_.matmul(upstream, transposed_operand(kValues), {query_lengths_, key_lengths_, {}});
    if (drops) slopes = times(slopes, kept);
    slopes = times(apply(CUDNN_POINTWISE_SUB, {slopes, mean_slopes}), weights);
    slopes = times(drops ? times(slopes, growth) : slopes, scale_);
    store_over_queries(slopes, queries_, kKeysGrad);

    // Blocks add to the spilled sum in any order. Without it, cuDNN takes a slower way.
    const Value of_queries = graph_.matmul(slopes, graph_.transpose(keys_), {query_lengths_, {}, key_lengths_});
    if (!is_deterministic) graph_.spill(of_queries);
    store(is_deterministic ? of_queries : apply(CUDNN_POINTWISE_IDENTITY, {of_queries}), kQueriesGrad);
    return std::move(graph_);
  }

 private:
  bool has(FlashArrays::Place place) const { return arrays_.at[place].has_value(); }
  const Array& array(FlashArrays::Place place) const { return arrays_[place]; }
  float kept_share() const { return 1 - static_cast<float>(flash_.dropout); }
  Shape row_shape() const { return {array(kQueries).shape[0], array(kQueries).shape[1], array(kQueries).shape[2], 1}; }

  Value operand(FlashArrays::Place place) { return graph_.operand(place, array(place)); }
  Value transposed_operand(FlashArrays::Place place) {
    Array own = array(place);
    std::swap(own.shape[2], own.shape[3]);
    std::swap(own.strides[2], own.strides[3]);
    return graph_.operand(place, own);
  }
  void store(Value value, FlashArrays::Place place) { graph_.store(value, place, array(place)); }
  Value apply(cudnnPointwiseMode_t mode, std::vector<Value> arguments) {
    return graph_.pointwise(mode, std::move(arguments));
  }
  Value test(cudnnPointwiseMode_t mode, Value a, Value b) { return graph_.pointwise(mode, {a, b}, CUDNN_DATA_BOOLEAN); }
  Value times(Value a, Value b) { return apply(CUDNN_POINTWISE_MUL, {a, b}); }

  Value hidden_unless(Value is_seen, Value scores) {
    return apply(CUDNN_POINTWISE_BINARY_SELECT,
                 {scores, graph_.constant(-std::numeric_limits<float>::infinity()), is_seen});
  }

  Value masked_scores(std::optional<Value> less = {}) {
    Value scores = times(graph_.matmul(queries_, keys_, {query_lengths_, key_lengths_, {}}), scale_);
    if (has(kMask)) scores = apply(CUDNN_POINTWISE_ADD, {scores, operand(kMask)});
    if (query_lengths_ && key_lengths_) {
      const Value rows = graph_.indices(scores, 2, CUDNN_DATA_INT32);
      const Value columns = graph_.indices(scores, 3, CUDNN_DATA_INT32);
      const Value has_query = test(CUDNN_POINTWISE_CMP_LT, rows, *query_lengths_);
      const Value has_key = test(CUDNN_POINTWISE_CMP_LT, columns, *key_lengths_);
      scores = hidden_unless(test(CUDNN_POINTWISE_LOGICAL_AND, has_query, has_key), scores);
    }
    if (less) scores = apply(CUDNN_POINTWISE_SUB, {scores, *less});
    if (!flash_.attention.is_causal) return scores;
    const Value rows = graph_.indices(scores, 2);
    const Value columns = graph_.indices(scores, 3);
    return hidden_unless(test(CUDNN_POINTWISE_CMP_GE, rows, columns), scores);
  }

  Value draw_kept() {
    Shape shape = row_shape();
    shape[3] = array(kKeys).shape[2];
    const Value seed = operand(kSeed);
    return graph_.bernoulli(shape, kept_share(), seed, operand(kOffset));
  }

  /// scoresᵀ factor, summed over each group of heads.
  void store_over_queries(Value scores, Value factor, FlashArrays::Place place) {
    const Value product =
        graph_.matmul(graph_.retyped(graph_.transpose(scores), half_), factor, {key_lengths_, {}, query_lengths_});
    const Shape& shape = array(place).shape;
    const bool is_grouped = shape[1] != array(kQueries).shape[1];
    store(is_grouped ? graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, graph_.retyped(product, half_), shape) : product, place);
  }

  const FlashAttention& flash_;
  const FlashArrays& arrays_;
  OperationGraph graph_;
  cudnnDataType_t half_;
  Value queries_, keys_, scale_;
  std::optional<Value> query_lengths_, key_lengths_;
};

}  // namespace

bool FlashArrays::suits(const Array& array) {
  const auto is_aligned = [](int64_t stride) { return stride > 0 && stride % kHalvesInAlignment == 0; };
  return array.strides[3] == 1 && std::all_of(array.strides.begin(), array.strides.end() - 1, is_aligned) &&
         reinterpret_cast<uintptr_t>(array.data()) % kAlignment == 0 && Extent(array).bytes() <= INT32_MAX;
}

FlashArrays FlashArrays::usual(const FlashAttention& flash, ArrayList inputs, bool is_backward) {
  FlashArrays arrays;
  for (const Place place : {kQueries, kKeys, kValues}) {
    arrays.at[place] = suits(*inputs[place]) ? *inputs[place] : dense_heads(*inputs[place]);
    if (is_backward) arrays.at[kQueriesGrad + place - kQueries] = dense_heads(*inputs[place]);
  }
  Array result = *inputs[kQueries];
  result.shape[3] = inputs[kValues]->shape[3];
  arrays.at[kResult] = dense_heads(result);
  if (is_backward) arrays.at[kUpstream] = arrays.at[kResult];
  if (inputs[kMask] != nullptr) arrays.at[kMask] = padded_mask(*inputs[kMask], result);

  const auto dense = [](DType dtype, const Shape& shape) { return Array{{}, dtype, shape, contiguous_strides(shape)}; };
  if (flash.needs_gradient)
    arrays.at[kLogSums] = dense(DType::f32, {result.shape[0], result.shape[1], result.shape[2], 1});
  if (flash.dropout > 0) arrays.at[kSeed] = arrays.at[kOffset] = dense(DType::i64, {1, 1, 1, 1});
  // The backward kernels score the rest of a partial tile of keys as 0, which can give NaN, unless they get the
  // lengths.
  constexpr int64_t kKeyTile = 128;
  if (is_backward && inputs[kKeys]->shape[2] % kKeyTile != 0)
    arrays.at[kQueryLengths] = arrays.at[kKeyLengths] = dense(DType::i32, {result.shape[0], 1, 1, 1});
  return arrays;
}

OperationGraph attention_graph(const FlashAttention& flash, const FlashArrays& arrays, bool is_deterministic) {
  AttentionBuilder builder(flash, arrays);
  return arrays.at[kUpstream] ? std::move(builder).backward(is_deterministic) : std::move(builder).forward();
}

}  // namespace ebb::detail::cuda::dnn
