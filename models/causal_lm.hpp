#pragma once

#include <ebb/models/kv_cache.hpp>
#include <ebb/models/pretrained.hpp>
#include <ebb/nn/linear.hpp>

namespace ebb::detail::models {
class Decoder;
}

namespace ebb::models {

/// For CausalLM::loss(). Both have the shape of the ids.
struct LanguageLossOptions {
  /// By default the ids. Those of -100 do not count.
  Tensor labels{};
  /// Padding does not count either.
  Tensor attention_mask{};
};

/// A model that predicts each next token.
///
/// The ids are integers [batch, length]. The mask has 1 for a token and 0 for padding, which may be on either side.
/// With a cache, the ids follow those that it holds, the mask covers both, and no gradient is recorded.
class CausalLM : public PretrainedModel {
  const detail::models::Decoder& decoder_;

 public:
  /// The logits [batch, length, vocabulary].
  [[nodiscard]] Tensor operator()(const Tensor& input_ids, const Tensor& attention_mask = {},
                                  KVCache* cache = nullptr) const;
  /// What lm_head takes: [batch, length, features].
  [[nodiscard]] Tensor hidden_states(const Tensor& input_ids, const Tensor& attention_mask = {},
                                     KVCache* cache = nullptr) const;
  /// The mean cross-entropy of each label, given the ids before its position. Only a few tokens' logits exist at a
  /// time.
  [[nodiscard]] Tensor loss(const Tensor& input_ids, const LanguageLossOptions& options = {}) const;

  /// The tokens that end a text, by generation_config.json or else config.json.
  const std::vector<int64_t>& eos_token_ids() const { return eos_token_ids_; }

  nn::Linear& lm_head;

 private:
  friend CausalLM load_causal_lm(const std::filesystem::path& folder, const LoadModelOptions& options);

  template <class Body>
  CausalLM(Body body, const std::map<std::string, std::string>& files, bool ties_head);
  const Tensor& some_parameter() const override;

  std::vector<int64_t> eos_token_ids_;
};

/// Loads a Llama, Qwen2, Qwen3 or GPT-2, in evaluation mode.
[[nodiscard]] CausalLM load_causal_lm(const std::filesystem::path& folder, const LoadModelOptions& options = {});

}  // namespace ebb::models
