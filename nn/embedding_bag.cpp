#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/detail/embedding_rows.hpp>
#include <ebb/nn/embedding_bag.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/joining.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/sets.hpp>
#include <ebb/tensor/signal.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

constexpr std::string_view kEmbeddingBag = "embedding_bag";

/// Where each bag starts among the indices, and then where the last one ends.
Tensor bounds_of_bags(const Tensor& input, const Tensor& offsets, bool has_end) {
  const TensorOptions options{DType::i64, input.device()};
  check(input.dim() == (offsets.defined() ? 1 : 2), kEmbeddingBag,
        "expected a matrix of indices, or a vector with offsets, got shape ", input.shape());
  if (!offsets.defined()) return arange(input.size(0) + 1, options) * input.size(1);
  check(offsets.dim() == 1 && offsets.numel() >= (has_end ? 1 : 0) &&
            (offsets.dtype() == DType::i32 || offsets.dtype() == DType::i64),
        kEmbeddingBag, "the offsets must be a vector of i32 or i64, got ", offsets.dtype(), offsets.shape());
  if (offsets.device() == Device::cpu && offsets.numel() > 0) {
    require((offsets[0] == 0) & all(diff(offsets) >= 0) & (offsets[-1] <= input.numel()), kEmbeddingBag,
            join({"the offsets must start at 0, and go up to at most the ", input.numel(), " indices"}));
  }
  const Tensor starts = offsets.to(DType::i64).to(input.device());
  return has_end ? starts : cat({starts, full({1}, input.numel(), options)});
}

/// The first of tied rows gets the gradient. `bags` has each row's bag, which is `count` for one that is in none.
Tensor largest_rows(const Tensor& rows, const Tensor& bags, int64_t count) {
  const Tensor index = spread(kEmbeddingBag, bags, 0, rows.shape());
  const Shape shape{count + 1, rows.size(1)};
  const Tensor maxima = scatter_reduce(zeros(shape, {rows.dtype(), rows.device()}), 0, index, rows.detach(),
                                       ScatterReduction::amax, {.include_self = false});
  if (!is_recorded({rows})) return maxima.slice(0, 0, count);
  const Tensor is_largest = (rows == gather(maxima, 0, index)) | isnan(rows);
  const int64_t none = rows.size(0);
  const Tensor places = where(is_largest, arange(none, {DType::i32, rows.device()}).unsqueeze(1), none);
  const Tensor winners =
      scatter_reduce(full(shape, none, {DType::i32, rows.device()}), 0, index, places, ScatterReduction::amin)
          .slice(0, 0, count);
  if (none == 0) return maxima.slice(0, 0, count) + sum(rows);
  return where(winners < none, gather(rows, 0, minimum(winners, none - 1)), 0);
}

}  // namespace

Tensor embedding_bag(const Tensor& input, const Tensor& weight, const Tensor& offsets,
                     const EmbeddingBagFuncOptions& options) {
  check(weight.dim() == 2, kEmbeddingBag, "expected a weight of [count, size], got shape ", weight.shape());
  check_floating_point(kEmbeddingBag, weight.dtype());
  const Tensor bounds = bounds_of_bags(input, offsets, options.include_last_offset);
  const Tensor& factors = options.per_sample_weights;
  if (factors.defined()) {
    check(options.mode == EmbeddingBagMode::sum, kEmbeddingBag, "per_sample_weights are only for the sum");
    check_shape_of(kEmbeddingBag, "per_sample_weights", factors, input.shape());
    check_same_dtype(kEmbeddingBag, weight.dtype(), factors.dtype());
  }
  const Tensor indices = input.flatten();
  const auto each_entry = [&] { return arange(indices.numel(), {.device = input.device()}); };
  const Tensor is_padding =
      options.padding_idx ? indices == padding_row(kEmbeddingBag, *options.padding_idx, weight.size(0)) : Tensor();
  if (options.mode == EmbeddingBagMode::max) {
    const int64_t count = bounds.numel() - 1;
    const Tensor bags = searchsorted(bounds.slice(0, 1), each_entry(), {.right = true});
    return largest_rows(select_slices(kEmbeddingBag, weight, 0, indices),
                        is_padding.defined() ? where(is_padding, count, bags) : bags, count);
  }

  // The kernel takes a whole table as it lies, and passes over a bad index. Looking up a zero for each checks them.
  const bool takes_table = !is_half(weight.dtype()) && weight.is_contiguous() && weight.size(1) > 0;
  const auto checked = [&] {
    const Tensor blank = zeros({}, {DType::i64, weight.device()}).expand(weight.shape());
    return gather_as({kEmbeddingBag, 0}, blank, indices.unsqueeze(1)).squeeze(1) + indices;
  };
  const Tensor rows =
      takes_table ? weight : select_slices(kEmbeddingBag, weight, 0, indices).to(widened(weight.dtype()));
  Tensor positions = takes_table ? checked() : each_entry();
  if (is_padding.defined()) positions = where(is_padding, -1, positions);
  const GatherSumOperands operands{bounds, positions.unsqueeze(0), rows.unsqueeze(0).unsqueeze(0),
                                   factors.defined() ? factors.to(rows.dtype()).flatten().unsqueeze(0) : factors};
  Tensor result = gather_sum({kEmbeddingBag}, operands, rows.size(0)).flatten(0, 2);
  if (options.mode == EmbeddingBagMode::mean) {
    const Tensor before =
        is_padding.defined()
            ? index_select(cat({zeros({1}, {DType::i64, input.device()}), cumsum(~is_padding, 0)}), 0, bounds)
            : bounds;
    result = result / maximum(diff(before), 1).unsqueeze(1);
  }
  return result.to(weight.dtype());
}

EmbeddingBag::EmbeddingBag(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingBagOptions& options)
    : HookedModule(Arguments::several),
      weight(add_parameter("weight",
                           initial_embeddings("EmbeddingBag", num_embeddings, embedding_dim, options.padding_idx))),
      options_(options) {}

Tensor EmbeddingBag::operator()(const Tensor& input, const Tensor& offsets, const Tensor& per_sample_weights) const {
  return hooked(
      embedding_bag, input, weight, offsets,
      EmbeddingBagFuncOptions{options_.mode, per_sample_weights, options_.include_last_offset, options_.padding_idx});
}

}  // namespace ebb::nn
