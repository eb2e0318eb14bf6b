#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// For embedding() and Embedding.
struct EmbeddingOptions {
  /// This row gets no gradient. In the layer it starts as zeros.
  std::optional<int64_t> padding_idx{};
};

/// The rows of `weight` [count, size] for i32 or i64 indices of any shape, along a new last dimension.
[[nodiscard]] Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingOptions& options = {});

/// i64 indicators along a new last dimension. By default the classes go up to the largest value, which is read.
[[nodiscard]] Tensor one_hot(const Tensor& input, int64_t num_classes = -1);

/// embedding() as a layer, with its parameters.
class Embedding : public HookedModule {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});

  [[nodiscard]] Tensor operator()(const Tensor& indices) const;

  /// [num_embeddings, embedding_dim].
  const Tensor& weight;

 private:
  EmbeddingOptions options_;
};

}  // namespace ebb::nn
