#include <ebb/nn/detail/embedding_rows.hpp>
#include <ebb/nn/detail/quantized_weight.hpp>
#include <ebb/nn/embedding.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/dispatch.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/graph_trace.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/ops/operations.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::nn {

using namespace detail;

namespace {

Tensor look_up_quantized(const Tensor& input, const Tensor& weight, int64_t columns, const Tensor& sample) {
  const Tensor blocks = select_slices("embedding", weight, 0, input.flatten());
  const Tensor rows = allocate({input.numel(), columns}, sample.dtype(), weight.device());
  if (input.numel() > 0) dispatch(Dequantize{}, {blocks.contiguous(), sample}, {rows});
  Shape shape = input.shape();
  shape.push_back(columns);
  return rows.reshape(shape);
}

}  // namespace

Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingOptions& options) {
  check(!is_quantized(weight), "embedding",
        "the weight is quantized; call its layer, or dequantize() the rows that you pick");
  check(weight.dim() == 2, "embedding", "expected a weight of [count, size], got shape ", weight.shape());
  if (is_tracing_graph())
    return trace_as("embedding", {input, weight}, {}, [&] { return embedding(input, weight, options); });
  const Tensor indices = input.flatten();
  Tensor rows = select_slices("embedding", weight, 0, indices);
  if (options.padding_idx) {
    rows = where(indices.unsqueeze(1) == padding_row("embedding", *options.padding_idx, weight.size(0)), rows.detach(),
                 rows);
  }
  Shape shape = input.shape();
  shape.push_back(weight.size(1));
  return rows.reshape(shape);
}

Tensor one_hot(const Tensor& input, int64_t num_classes) {
  check(input.dtype() == DType::i32 || input.dtype() == DType::i64, "one_hot", "expected i32 or i64, got ",
        input.dtype());
  if (num_classes == -1 && input.numel() > 0) num_classes = max(input).item<int64_t>() + 1;
  check(num_classes > 0, "one_hot", "needs a positive number of classes, got ", num_classes);
  Shape shape = input.shape();
  shape.push_back(num_classes);
  const Tensor index = input.unsqueeze(-1);
  return scatter_into_zeros({"one_hot", input.dim()}, ones_like(index, {DType::i64}), index, shape,
                            row_major_order(shape.size()));
}

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : weight(add_linear_weight("weight",
                               initial_embeddings("Embedding", num_embeddings, embedding_dim, options.padding_idx))),
      options_(options) {}

Tensor Embedding::operator()(const Tensor& indices) const {
  const auto look_up = [this](const Tensor& input) {
    const int64_t columns = ModuleSurgery::quantized_columns(*this, weight);
    if (columns == 0) return embedding(input, weight, options_);
    const Tensor& sample = ModuleSurgery::own_tensor(*this, kDtypeSample);
    return trace_as("embedding", {input, weight}, {},
                    [&] { return look_up_quantized(input, weight, columns, sample); });
  };
  return hooked(look_up, indices);
}

}  // namespace ebb::nn
