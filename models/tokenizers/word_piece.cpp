// WordPiece: the longest token that fits, again and again. A word that cannot be finished so is unknown.

#include <ebb/models/tokenizers/unicode.hpp>
#include <ebb/models/tokenizers/vocabulary.hpp>

namespace ebb::detail::models {
namespace {

class WordPiece {
 public:
  WordPiece(const Settings& model, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        prefix_(model.text("continuing_subword_prefix", "##")),
        unknown_(model.text("unk_token", "[UNK]")),
        most_characters_(model.integer("max_input_chars_per_word", 100)) {
    for (int64_t id = 0; id < vocabulary.size(); ++id) {
      if (const std::string* token = vocabulary.token_of(id)) longest_ = std::max(longest_, token->size());
    }
  }

  void operator()(std::string_view word, Ids& ids) const {
    const size_t start = ids.size();
    if (std::ranges::count_if(word, starts_character) <= most_characters_ && try_cutting(word, ids)) return;
    ids.resize(start);
    ids.push_back(vocabulary_.id_of(unknown_, "the unknown token"));
  }

 private:
  bool try_cutting(std::string_view word, Ids& ids) const {
    for (std::string_view prefix; !word.empty(); prefix = prefix_) {
      std::string token = std::string(prefix).append(word.substr(0, longest_));
      std::optional<int64_t> id;
      while (token.size() > prefix.size() && !(id = vocabulary_.find(token))) token.pop_back();
      if (!id) return false;
      ids.push_back(*id);
      word.remove_prefix(token.size() - prefix.size());
    }
    return true;
  }

  const Vocabulary& vocabulary_;
  std::string prefix_, unknown_;
  int64_t most_characters_;
  size_t longest_ = 0;
};

}  // namespace

WordEncoder read_word_piece(const Settings& model, Vocabulary& vocabulary) {
  vocabulary.add_all(model.at("vocab"));
  return WordPiece(model, vocabulary);
}

}  // namespace ebb::detail::models
