#pragma once

// The tokens, and the algorithms that cut a word into them.

#include <ebb/models/tokenizers/components.hpp>
#include <unordered_map>

namespace ebb::detail::models {

class Vocabulary {
 public:
  /// Ids are below this.
  static constexpr int64_t kMostTokens = int64_t{1} << 22;

  void add(std::string token, int64_t id);
  /// From an object of tokens and their ids.
  void add_all(const Json& tokens);

  std::optional<int64_t> find(std::string_view token) const;
  /// `role` is for the error.
  int64_t id_of(std::string_view token, std::string_view role) const;
  /// Null for an id without a token.
  const std::string* token_of(int64_t id) const { return id >= 0 && id < size() ? tokens_[id] : nullptr; }
  /// One more than the largest id.
  int64_t size() const { return std::ssize(tokens_); }

  /// Appends the tokens "<0x00>" to "<0xFF>" for each byte. It changes nothing unless all are there.
  bool append_bytes(std::string_view text, Ids& ids) const;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, int64_t, Hash, std::equal_to<>> ids_;
  std::vector<const std::string*> tokens_;
};

/// Appends the ids of a word.
using WordEncoder = std::function<void(std::string_view word, Ids& ids)>;

/// These read the "model" of tokenizer.json. They fill the vocabulary, and keep a reference to it.
WordEncoder read_bpe(const Settings& model, Vocabulary& vocabulary);
WordEncoder read_word_piece(const Settings& model, Vocabulary& vocabulary);
WordEncoder read_unigram(const Settings& model, Vocabulary& vocabulary);
/// Any of those.
WordEncoder read_model(const Settings& model, Vocabulary& vocabulary);

}  // namespace ebb::detail::models
