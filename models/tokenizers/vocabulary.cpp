#include <ebb/models/tokenizers/vocabulary.hpp>

namespace ebb::detail::models {

void Vocabulary::add(std::string token, int64_t id) {
  expect(id >= 0 && id < kMostTokens, "a token's id must be from 0 to ", kMostTokens - 1, ", got ", id);
  if (id >= size()) tokens_.resize(id + 1);
  tokens_[id] = &ids_.insert_or_assign(std::move(token), id).first->first;
}

void Vocabulary::add_all(const Json& tokens) {
  ids_.reserve(tokens.size());
  for (const auto& [token, id] : tokens.get_ref<const Json::object_t&>()) add(token, id.get<int64_t>());
}

std::optional<int64_t> Vocabulary::find(std::string_view token) const {
  const auto found = ids_.find(token);
  return found != ids_.end() ? std::optional(found->second) : std::nullopt;
}

int64_t Vocabulary::id_of(std::string_view token, std::string_view role) const {
  const std::optional<int64_t> id = find(token);
  if (!id) refuse("the vocabulary lacks \"", token, "\", which is ", role);
  return *id;
}

bool Vocabulary::append_bytes(std::string_view text, Ids& ids) const {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  const size_t before = ids.size();
  for (const unsigned char byte : text) {
    const std::optional<int64_t> id = find(std::string{'<', '0', 'x', kDigits[byte / 16], kDigits[byte % 16], '>'});
    if (!id) {
      ids.resize(before);
      return false;
    }
    ids.push_back(*id);
  }
  return true;
}

WordEncoder read_model(const Settings& model, Vocabulary& vocabulary) {
  // Older files do not name the type.
  std::string implied = model.has("max_input_chars_per_word") ? "WordPiece" : "WordLevel";
  if (model.has("merges")) implied = "BPE";
  if (model.at("vocab").is_array()) implied = "Unigram";
  const std::string type = model.text("type", implied);
  if (type == "BPE") return read_bpe(model, vocabulary);
  if (type == "WordPiece") return read_word_piece(model, vocabulary);
  if (type == "Unigram") return read_unigram(model, vocabulary);
  refuse_component("tokenizer model", type);
}

}  // namespace ebb::detail::models
