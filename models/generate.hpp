#pragma once

#include <ebb/models/causal_lm.hpp>

namespace ebb::models {

/// For generate(). C++ wants the fields that you set in this order.
struct GenerateOptions {
  int64_t max_new_tokens = 64;
  /// No stop token is chosen before there are so many.
  int64_t min_new_tokens = 0;

  /// Divides the logits before a token is drawn. 0 takes the likeliest token, which is called greedy. The default is 0,
  /// or 1 with top_k or top_p.
  std::optional<double> temperature{};
  /// Draws among so many likeliest tokens.
  std::optional<int64_t> top_k{};
  /// Of those, draws among the fewest whose probabilities add up to this.
  std::optional<double> top_p{};
  /// Above 1, it makes the tokens that the text already has less likely.
  double repetition_penalty = 1;
  /// By default the draws come from the stream that manual_seed() starts.
  std::optional<uint64_t> seed{};

  /// A text ends with one of these. The default is the model's eos_token_ids().
  std::optional<std::vector<int64_t>> stop_tokens{};
  /// Gets each new token at once, with the index of its prompt. If it returns false, that text ends there.
  std::function<bool(size_t prompt, int64_t token)> on_token{};
};

/// The prompt, followed by its continuation. That also ends when the model's context is full. A prompt that leaves no
/// room there is an error.
std::vector<int64_t> generate(const CausalLM& model, const std::vector<int64_t>& prompt,
                              const GenerateOptions& options = {});

/// The same for prompts of any lengths, which run together.
std::vector<std::vector<int64_t>> generate_batch(const CausalLM& model, std::vector<std::vector<int64_t>> prompts,
                                                 const GenerateOptions& options = {});

}  // namespace ebb::models
