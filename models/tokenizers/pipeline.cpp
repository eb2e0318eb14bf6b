#include <ebb/models/tokenizers/pipeline.hpp>
#include <ebb/models/tokenizers/unicode.hpp>

namespace ebb::detail::models {

Pipeline::Pipeline(Files given) : files(std::move(given)) {
  const Json json = parse(files, "tokenizer.json");
  const Settings tokenizer(json);
  if (const Json* part = tokenizer.find("normalizer")) normalizer_ = read_normalizer(*part);
  if (const Json* part = tokenizer.find("pre_tokenizer")) pre_tokenizer_ = read_pre_tokenizer(*part);
  if (const Json* part = tokenizer.find("post_processor")) read_post_processor(*part, special_tokens);
  decoder = read_decoder(tokenizer.find("decoder"));
  model_ = read_model(Settings(tokenizer.at("model")), vocabulary_);
  if (tokenizer.has("added_tokens")) read_added_tokens(tokenizer.list("added_tokens"));
  read_roles(tokenizer);
}

void Pipeline::read_added_tokens(const Json::array_t& tokens) {
  std::vector<AddedToken> before;
  std::vector<AddedToken> after;
  for (const Json& json : tokens) {
    AddedToken token = AddedToken::read(json);
    expect(token.id >= 0 && token.id < Vocabulary::kMostTokens, "the added token \"", token.content, "\" has the id ",
           token.id);
    added_ids_[token.content] = token.id;
    if (token.is_special) special_.insert(token.content);
    if (token.is_normalized) token.content = normalizer_(token.content);
    added_[token.id] = token.content;
    (token.is_normalized ? after : before).push_back(token);
  }
  before_normalizer_ = AddedTokens(std::move(before));
  after_normalizer_ = AddedTokens(std::move(after));
}

/// Older folders leave these to transformers' classes, so they are found by their usual names.
void Pipeline::read_roles(const Settings& tokenizer) {
  const std::array configs{parse(files, "tokenizer_config.json"), parse(files, "special_tokens_map.json")};
  const auto id_for = [&](const char* role, std::initializer_list<const char*> usual) -> std::optional<int64_t> {
    for (const Json& config : configs) {
      if (const Json* token = Settings(config).find(role))
        return find((token->is_object() ? token->at("content") : *token).get<std::string>());
    }
    for (const char* token : usual) {
      if (added_ids_.contains(token)) return find(token);
    }
    return {};
  };
  bos_id = id_for("bos_token", {"<s>", "<|endoftext|>"});
  eos_id = id_for("eos_token", {"</s>", "<|endoftext|>"});
  const Json* padding = tokenizer.find("padding");
  pad_id = id_for("pad_token", {"[PAD]", "<pad>"})
               .value_or(padding != nullptr ? Settings(*padding).integer("pad_id") : eos_id.value_or(0));
}

Ids Pipeline::encode(std::string_view text, bool finds_special) const {
  const size_t valid = valid_size(text);
  expect(valid == text.size(), "encode: the text is not UTF-8 at byte ", valid);
  Ids ids;
  const TakePiece encode_word = [&](Piece word) { model_(word.text, ids); };
  const TakePiece cut_words = [&](Piece piece) { pre_tokenizer_(piece, encode_word); };
  before_normalizer_.split({text, true}, finds_special, ids, [&](Piece piece) {
    after_normalizer_.split({normalizer_(piece.text), piece.starts_text}, finds_special, ids, cut_words);
  });
  return ids;
}

std::optional<int64_t> Pipeline::find(std::string_view token) const {
  const auto added = added_ids_.find(token);
  return added != added_ids_.end() ? added->second : vocabulary_.find(token);
}

const std::string* Pipeline::token_of(int64_t id) const {
  const auto added = added_.find(id);
  return added != added_.end() ? &added->second : vocabulary_.token_of(id);
}

}  // namespace ebb::detail::models
