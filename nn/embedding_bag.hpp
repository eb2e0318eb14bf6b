#pragma once

#include <ebb/nn/module.hpp>

namespace ebb::nn {

/// How the rows of a bag are combined.
enum class EmbeddingBagMode : uint8_t { sum, mean, max };

/// For EmbeddingBag.
struct EmbeddingBagOptions {
  EmbeddingBagMode mode = EmbeddingBagMode::mean;
  /// The offsets then have one more entry, where the last bag ends.
  bool include_last_offset = false;
  /// This index is left out of its bag. In the layer, its row starts as zeros.
  std::optional<int64_t> padding_idx{};
};

/// For embedding_bag().
struct EmbeddingBagFuncOptions {
  EmbeddingBagMode mode = EmbeddingBagMode::mean;
  /// A factor for each index. Only for the sum.
  Tensor per_sample_weights{};
  bool include_last_offset = false;
  std::optional<int64_t> padding_idx{};
};

/// Combines the rows of `weight` [count, size] in each bag of indices, and gives [bags, size]. The bags are the rows of
/// a matrix, or else begin at the `offsets` of a vector. An empty bag gives zeros.
[[nodiscard]] Tensor embedding_bag(const Tensor& input, const Tensor& weight, const Tensor& offsets = {},
                                   const EmbeddingBagFuncOptions& options = {});

/// embedding_bag() as a layer, with its parameters.
class EmbeddingBag : public HookedModule {
 public:
  EmbeddingBag(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingBagOptions& options = {});

  [[nodiscard]] Tensor operator()(const Tensor& input, const Tensor& offsets = {},
                                  const Tensor& per_sample_weights = {}) const;

  /// [num_embeddings, embedding_dim].
  const Tensor& weight;

 private:
  EmbeddingBagOptions options_;
};

}  // namespace ebb::nn
