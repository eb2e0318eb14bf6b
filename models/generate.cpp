#include <algorithm>
#include <ebb/common/errors.hpp>
#include <ebb/models/detail/sampler.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/logic.hpp>
#include <numeric>

namespace ebb::models {

using namespace detail;

namespace {

using Text = std::vector<int64_t>;

/// Runs a batch of texts through a model with a cache. Shorter prompts are padded on the left, so that all texts grow
/// in the same column.
class Batch {
 public:
  Batch(const CausalLM& model, const std::vector<Text>& prompts, int64_t max_new_tokens) : model_(model) {
    constexpr int64_t kRoomAtFirst = 256;
    const int64_t width = std::ssize(std::ranges::max(prompts, {}, &Text::size));
    cache_ = KVCache(width + std::min(max_new_tokens, kRoomAtFirst));
    for (const Text& prompt : prompts) {
      padding_.push_back(width - std::ssize(prompt));
      pending_.resize(pending_.size() + padding_.back());
      pending_.insert(pending_.end(), prompt.begin(), prompt.end());
    }
  }

  /// Of each text's next token, in f32 on the CPU. A long prompt goes in parts, which bounds its memory.
  Tensor logits() {
    constexpr int64_t kPartTokens = 512;
    const Tensor ids = tensor(pending_, {.device = model_.device()}).reshape({std::ssize(padding_), -1});
    const int64_t step = std::max<int64_t>(kPartTokens / ids.size(0), 64);
    Tensor states;
    for (int64_t first = 0; first < ids.size(1); first += step) {
      const Tensor part = ids.slice(1, first, first + step);
      states = model_.hidden_states(part, mask_for(cache_.length() + part.size(1)), &cache_);
    }
    return model_.lm_head(states.select(1, -1)).to(DType::f32).to(Device::cpu);
  }

  /// The other rows have ended.
  void go_on_with(const std::vector<int64_t>& rows, Text tokens) {
    pending_ = std::move(tokens);
    if (rows.size() == padding_.size()) return;
    cache_.select(tensor(rows));
    for (size_t i = 0; i < rows.size(); ++i) padding_[i] = padding_[rows[i]];
    padding_.resize(rows.size());
  }

 private:
  Tensor mask_for(int64_t length) const {
    if (std::ranges::max(padding_) == 0) return {};
    return (arange(length) >= tensor(padding_).unsqueeze(1)).to(model_.device());
  }

  const CausalLM& model_;
  KVCache cache_;
  std::vector<int64_t> padding_;  // of each row
  Text pending_;                  // [rows, tokens] that the model has not seen
};

void check_request(const CausalLM& model, const std::vector<Text>& prompts, const GenerateOptions& options) {
  expect(options.max_new_tokens >= 0 && options.min_new_tokens >= 0,
         "generate: max_new_tokens and min_new_tokens cannot be negative");
  for (const Text& prompt : prompts) {
    expect(!prompt.empty(), "generate: a prompt needs at least one token, such as the tokenizer's bos_token_id()");
    expect(std::ssize(prompt) < model.context_length(), "generate: a prompt of ", prompt.size(),
           " tokens leaves no room in the model's context, which is ", model.context_length());
  }
}

}  // namespace

std::vector<Text> generate_batch(const CausalLM& model, std::vector<Text> prompts, const GenerateOptions& options) {
  check_request(model, prompts, options);
  detail::models::Sampler sampler(options, options.stop_tokens.value_or(model.eos_token_ids()));
  if (prompts.empty()) return prompts;
  const NoGrad no_grad;
  Batch batch(model, prompts, options.max_new_tokens);
  std::vector<size_t> running(prompts.size());  // the prompt of each row
  std::iota(running.begin(), running.end(), 0);
  for (int64_t added = 0; added < options.max_new_tokens; ++added) {
    const Tensor logits = batch.logits();
    std::vector<int64_t> rows;
    Text tokens;
    for (int64_t row = 0; row < logits.size(0); ++row) {
      Text& text = prompts[running[row]];
      const int64_t token = text.emplace_back(sampler.choose(logits[row], text, added));
      const bool is_wanted = !options.on_token || options.on_token(running[row], token);
      if (!is_wanted || sampler.is_stop(token) || std::ssize(text) == model.context_length()) continue;
      running[rows.size()] = running[row];
      rows.push_back(row);
      tokens.push_back(token);
    }
    if (rows.empty()) break;
    batch.go_on_with(rows, std::move(tokens));
  }
  return prompts;
}

Text generate(const CausalLM& model, const Text& prompt, const GenerateOptions& options) {
  return std::move(generate_batch(model, {prompt}, options)[0]);
}

}  // namespace ebb::models
