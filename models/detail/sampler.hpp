#pragma once

#include <ebb/models/generate.hpp>

namespace ebb::detail::models {

/// Chooses next tokens as GenerateOptions say, in the order of transformers' logits processors.
class Sampler {
 public:
  /// Keeps a reference to the options.
  Sampler(const ebb::models::GenerateOptions& options, std::vector<int64_t> stop_tokens);

  bool is_stop(int64_t token) const;
  /// From f32 logits [vocabulary] on the CPU, which it may change. `text` ends in `added` new tokens.
  int64_t choose(const Tensor& logits, const std::vector<int64_t>& text, int64_t added);

 private:
  int64_t draw(const Tensor& logits);

  const ebb::models::GenerateOptions& options_;
  std::vector<int64_t> stop_tokens_;
  double temperature_;
  uint64_t draws_ = 0;
};

}  // namespace ebb::detail::models
