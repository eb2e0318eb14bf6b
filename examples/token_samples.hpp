#pragma once

// A text or a JSON Lines file as samples for a language model.

#include <nlohmann/json.hpp>

#include "pretrained.hpp"

namespace examples {

inline constexpr int64_t kNoLabel = -100;

struct TokenSample {
  std::vector<int64_t> ids;
  /// The tokens before this one are given, and not predicted.
  int64_t first_label = 1;
};

/// A Dataset whose inputs are the ids, and whose targets are the labels. Both are padded on the right.
struct TokenSamples {
  int64_t size() const { return std::ssize(samples); }
  datasets::Sample get(int64_t index) const {
    std::vector<int64_t> ids = samples[index].ids;
    std::vector<int64_t> labels = ids;
    std::fill_n(labels.begin(), samples[index].first_label, kNoLabel);
    ids.resize(length, 0);
    labels.resize(length, kNoLabel);
    return {tensor(ids), tensor(labels)};
  }

  std::vector<TokenSample> samples;
  int64_t length;
};

/// Neighbours share a token, so that each but the very first is predicted once.
inline void add_windows(TokenSamples& result, const std::vector<int64_t>& ids) {
  for (int64_t first = 0; first + 1 < std::ssize(ids); first += result.length - 1)
    result.samples.push_back({{ids.begin() + first, ids.begin() + std::min(first + result.length, std::ssize(ids))}});
}

inline void add_record(TokenSamples& result, std::string_view line, const models::Tokenizer& tokenizer) {
  const nlohmann::json record = nlohmann::json::parse(line);
  if (!record.is_object()) throw Error("it is not a JSON object. Each line needs one");
  const auto has = [&](const char* key) { return record.contains(key) && record[key].is_string(); };
  const bool has_prompt = has("prompt") && has("completion");
  if (!has_prompt && !has("text"))
    throw Error(R"(it needs the string "text", or the strings "prompt" and "completion")");

  const std::string prompt = has_prompt ? record["prompt"] : "";
  std::vector<int64_t> ids = tokenizer.encode(prompt + record[has_prompt ? "completion" : "text"].get<std::string>());
  if (const std::optional<int64_t> eos = tokenizer.eos_token_id(); eos && (ids.empty() || ids.back() != eos))
    ids.push_back(*eos);
  if (!has_prompt) return add_windows(result, ids);
  if (std::ssize(ids) > result.length) throw Error("it has " + std::to_string(ids.size()) + " tokens; raise --length");
  // A token that spans the end of the prompt belongs to the completion.
  const int64_t given = std::max<int64_t>(std::ranges::mismatch(ids, tokenizer.encode(prompt)).in1 - ids.begin(), 1);
  if (given < std::ssize(ids)) result.samples.push_back({ids, given});
}

inline TokenSamples read_samples(const std::string& text, bool has_records, const models::Tokenizer& tokenizer,
                                 int64_t length) {
  TokenSamples result{{}, length};
  if (!has_records) {
    add_windows(result, tokenizer.encode(text));
    return result;
  }
  for_each_line(text, [&](std::string_view line, int64_t number) {
    try {
      add_record(result, line, tokenizer);
    } catch (const nlohmann::json::exception& error) {
      const std::string cause = error.what();
      throw Error("line " + std::to_string(number) +
                  " is not JSON by itself:" + cause.substr(cause.find(']') + 1, 200));
    } catch (const Error& error) {
      throw Error("line " + std::to_string(number) + ": " + error.what());
    }
  });
  return result;
}

}  // namespace examples
