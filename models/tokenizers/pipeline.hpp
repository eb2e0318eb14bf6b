#pragma once

#include <ebb/models/tokenizers/added_tokens.hpp>
#include <ebb/models/tokenizers/vocabulary.hpp>
#include <set>

namespace ebb::detail::models {

/// All that a tokenizer's files say.
class Pipeline {
 public:
  explicit Pipeline(Files given);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() = default;

  /// Without the template's tokens.
  Ids encode(std::string_view text, bool finds_special) const;

  std::optional<int64_t> find(std::string_view token) const;
  /// Null for an id without a token.
  const std::string* token_of(int64_t id) const;
  bool is_special(const std::string& token) const { return special_.contains(token); }
  int64_t size() const { return std::max(vocabulary_.size(), added_.empty() ? 0 : added_.rbegin()->first + 1); }

  Files files;
  Template special_tokens;
  std::vector<DecoderStage> decoder;
  std::optional<int64_t> bos_id, eos_id;
  int64_t pad_id = 0;

 private:
  void read_added_tokens(const Json::array_t& tokens);
  void read_roles(const Settings& tokenizer);

  Vocabulary vocabulary_;
  std::map<int64_t, std::string> added_;  // as they are decoded
  std::set<std::string> special_;
  std::map<std::string, int64_t, std::less<>> added_ids_;
  AddedTokens before_normalizer_, after_normalizer_;
  Normalizer normalizer_ = [](std::string_view text) { return std::string(text); };
  PreTokenizer pre_tokenizer_ = [](Piece piece, const TakePiece& take) { take(piece); };
  WordEncoder model_;
};

}  // namespace ebb::detail::models
