#include <ebb/models/tokenizers/added_tokens.hpp>
#include <ebb/models/tokenizers/pattern.hpp>
#include <ebb/models/tokenizers/unicode.hpp>

namespace ebb::detail::models {
namespace {

bool touches_word(std::string_view before, std::string_view after) {
  static const Pattern word = regex_pattern(text_of("[", kWordCharacters, "]"));
  return (!before.empty() && !word(last_character(before)).empty()) ||
         (!after.empty() && !word(after.substr(0, character_size(after))).empty());
}

}  // namespace

AddedToken AddedToken::read(const Json& json) {
  const Settings token(json);
  const bool is_special = token.flag("special", false);
  return {token.text("content"),
          token.integer("id"),
          is_special,
          token.flag("normalized", !is_special),
          token.flag("single_word", false),
          token.flag("lstrip", false),
          token.flag("rstrip", false)};
}

AddedTokens::AddedTokens(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::vector<PrefixIndex::Entry> entries;
  entries.reserve(tokens_.size());
  for (const AddedToken& token : tokens_) entries.push_back({token.content, std::ssize(entries)});
  index_ = PrefixIndex(std::move(entries));
}

void AddedTokens::split(Piece piece, bool finds_special, Ids& ids, const TakePiece& take) const {
  const std::string_view text = piece.text;
  size_t done = 0;
  const auto take_until = [&](size_t end) {
    if (end > done) take({text.substr(done, end - done), piece.starts_text && done == 0});
  };
  for (size_t at = 0, size = 0; at < text.size(); at += size) {
    const AddedToken* token = nullptr;
    size = 1;
    index_.for_each_prefix(text.substr(at), [&](size_t own, int64_t index) {
      size = own;
      token = &tokens_[index];
    });
    if (token == nullptr || (token->is_special && !finds_special) ||
        (token->is_single_word && touches_word(text.substr(0, at), text.substr(at + size)))) {
      continue;
    }
    if (at > done) take_until(token->strips_left ? done + strip_end(text.substr(done, at - done)).size() : at);
    ids.push_back(token->id);
    done = token->strips_right ? text.size() - strip_start(text.substr(std::max(done, at + size))).size() : at + size;
  }
  take_until(text.size());
}

}  // namespace ebb::detail::models
