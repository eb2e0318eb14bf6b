#include <ebb/nn/detail/checks.hpp>
#include <ebb/nn/detail/embedding_rows.hpp>
#include <ebb/nn/embedding_bag.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/rearranging.hpp>
#include <ebb/tensor/signal.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

constexpr std::string_view kEmbeddingBag = "embedding_bag";

struct Bags {
  Bags(const Tensor& input, const Tensor& offsets, bool has_end) {
    const TensorOptions options{DType::i64, input.device()};
    check(input.dim() == (offsets.defined() ? 1 : 2), kEmbeddingBag,
          "expected a matrix of indices, or a vector with offsets, got shape ", input.shape());
    if (!offsets.defined()) {
      count = input.size(0);
      of_index = repeat_interleave(arange(count, options), input.size(1));
      return;
    }
    check(offsets.dim() == 1 && offsets.numel() >= (has_end ? 1 : 0) &&
              (offsets.dtype() == DType::i32 || offsets.dtype() == DType::i64),
          kEmbeddingBag, "the offsets must be a vector of i32 or i64, got ", offsets.dtype(), offsets.shape());
    count = offsets.numel() - (has_end ? 1 : 0);
    if (offsets.device() == Device::cpu && offsets.numel() > 0) {
      require((offsets[0] == 0) & all(diff(offsets) >= 0) & (offsets[-1] <= input.numel()), kEmbeddingBag,
              join({"the offsets must start at 0, and go up to at most the ", input.numel(), " indices"}));
    }
    const Tensor starts = scatter_onto({kEmbeddingBag, 0}, zeros({input.numel() + 1}, options),
                                       offsets.slice(0, 1).to(input.device()), 1);
    of_index = cumsum(starts.slice(0, 0, -1), 0);
  }

  int64_t count;
  Tensor of_index;  // `count` for one that is in no bag
};

}  // namespace

Tensor embedding_bag(const Tensor& input, const Tensor& weight, const Tensor& offsets,
                     const EmbeddingBagFuncOptions& options) {
  check(weight.dim() == 2, kEmbeddingBag, "expected a weight of [count, size], got shape ", weight.shape());
  check_floating_point(kEmbeddingBag, weight.dtype());
  auto [count, bags] = Bags(input, offsets, options.include_last_offset);
  const Tensor indices = input.flatten();
  if (options.padding_idx)
    bags = where(indices == padding_row(kEmbeddingBag, *options.padding_idx, weight.size(0)), count, bags);
  Tensor rows = select_slices(kEmbeddingBag, weight, 0, indices).to(widened(weight.dtype()));
  if (const Tensor& factors = options.per_sample_weights; factors.defined()) {
    check(options.mode == EmbeddingBagMode::sum, kEmbeddingBag, "per_sample_weights are only for the sum");
    check_shape_of(kEmbeddingBag, "per_sample_weights", factors, input.shape());
    check_same_dtype(kEmbeddingBag, weight.dtype(), factors.dtype());
    rows = rows * factors.flatten().unsqueeze(1);
  }
  const Tensor index = spread(kEmbeddingBag, bags, 0, rows.shape());
  const Tensor blank = zeros({count + 1, weight.size(1)}, {rows.dtype(), rows.device()});
  Tensor result = options.mode == EmbeddingBagMode::max
                      ? scatter_reduce(blank, 0, index, rows, ScatterReduction::amax, {.include_self = false})
                      : scatter_add(blank, 0, index, rows);
  if (options.mode == EmbeddingBagMode::mean)
    result = result / maximum(scatter_add(zeros({count + 1}, {DType::i64, bags.device()}), 0, bags, 1), 1).unsqueeze(1);
  return result.slice(0, 0, count).to(weight.dtype());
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
