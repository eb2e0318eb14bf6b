#include <ebb/models/tokenizer.hpp>
#include <ebb/models/tokenizers/pipeline.hpp>
#include <ebb/tensor/creation.hpp>

namespace ebb::models {

using namespace detail;
using namespace detail::models;

namespace {

constexpr std::array kOptionalTokenizerFiles{"tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"};

struct Encoding {
  Ids ids, type_ids;
};

void cut_longest_first(std::vector<Ids>& texts, size_t room) {
  if (texts.size() == 1) return texts[0].resize(std::min(texts[0].size(), room));
  const bool is_first_longer = texts[0].size() > texts[1].size();
  Ids& longer = texts[is_first_longer ? 0 : 1];
  Ids& shorter = texts[is_first_longer ? 1 : 0];
  if (shorter.size() + longer.size() <= room) return;
  shorter.resize(std::min(shorter.size(), room / 2));
  longer.resize(room - shorter.size());
}

/// Of one text, or of a pair.
Encoding encode_together(const Pipeline& pipeline, const std::vector<std::string_view>& given,
                         const EncodeOptions& options) {
  std::vector<Ids> texts;
  texts.reserve(given.size());
  for (const std::string_view text : given) texts.push_back(pipeline.encode(text, !options.split_special_tokens));
  const auto& slots = texts.size() == 1 ? pipeline.special_tokens.single : pipeline.special_tokens.pair;
  if (options.max_length) {
    int64_t special = 0;
    for (const Template::Slot& slot : slots) special += options.add_special_tokens ? std::ssize(slot.ids) : 0;
    expect(*options.max_length >= special, "encode: max_length must be at least ", special, ", got ",
           *options.max_length);
    cut_longest_first(texts, *options.max_length - special);
  }
  Encoding result;
  for (const Template::Slot& slot : slots) {
    if (!slot.text && !options.add_special_tokens) continue;
    const Ids& ids = slot.text ? texts[*slot.text] : slot.ids;
    result.ids.insert(result.ids.end(), ids.begin(), ids.end());
    result.type_ids.resize(result.ids.size(), slot.type_id);
  }
  return result;
}

}  // namespace

Tokenizer load_tokenizer(const std::filesystem::path& path) {
  return with_path("load_tokenizer", path, [&] {
    std::error_code ignored;
    const bool is_file = std::filesystem::is_regular_file(path, ignored);
    if (!is_file) check_folder(path);
    Files files = read_files(is_file ? path.parent_path() : path, kOptionalTokenizerFiles);
    files["tokenizer.json"] = read_file(is_file ? path : path / "tokenizer.json");
    return Tokenizer(std::make_shared<Pipeline>(std::move(files)));
  });
}

std::vector<int64_t> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  return encode_together(*pipeline_, {text}, options).ids;
}

EncodedBatch Tokenizer::encode_batch(const std::vector<std::string>& texts, const EncodeBatchOptions& options) const {
  const std::vector<std::string>& pairs = options.text_pairs;
  expect(pairs.empty() || pairs.size() == texts.size(), "encode_batch: there are ", texts.size(), " texts, but ",
         pairs.size(), " text_pairs");
  std::vector<Encoding> rows;
  size_t width = 0;
  for (size_t i = 0; i < texts.size(); ++i) {
    std::vector<std::string_view> own{texts[i]};
    if (!pairs.empty()) own.emplace_back(pairs[i]);
    rows.push_back(within([i] { return text_of("encode_batch: text ", i); },
                          [&] {
                            return encode_together(
                                *pipeline_, own,
                                {options.add_special_tokens, options.max_length, options.split_special_tokens});
                          }));
    width = std::max(width, rows.back().ids.size());
  }
  Ids ids(rows.size() * width, pad_token_id());
  Ids mask(ids.size());
  Ids type_ids(ids.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t length = rows[i].ids.size();
    const size_t start = i * width + (options.padding_side == PaddingSide::left ? width - length : 0);
    std::ranges::copy(rows[i].ids, ids.data() + start);
    std::ranges::copy(rows[i].type_ids, type_ids.data() + start);
    std::fill_n(mask.data() + start, length, 1);
  }
  const auto matrix = [&](const Ids& values) {
    return tensor(values, {.device = options.device}).reshape({std::ssize(rows), static_cast<int64_t>(width)});
  };
  return {matrix(ids), matrix(mask), matrix(type_ids)};
}

std::string Tokenizer::decode(const std::vector<int64_t>& ids, const DecodeOptions& options) const {
  DecodeStream stream(*this, options);
  std::string text = stream.step(ids);
  return text += stream.finish();
}

int64_t Tokenizer::vocab_size() const { return pipeline_->size(); }
std::optional<int64_t> Tokenizer::token_to_id(std::string_view token) const { return pipeline_->find(token); }
std::optional<int64_t> Tokenizer::bos_token_id() const { return pipeline_->bos_id; }
std::optional<int64_t> Tokenizer::eos_token_id() const { return pipeline_->eos_id; }
int64_t Tokenizer::pad_token_id() const { return pipeline_->pad_id; }

std::optional<std::string> Tokenizer::id_to_token(int64_t id) const {
  const std::string* token = pipeline_->token_of(id);
  return token != nullptr ? std::optional(*token) : std::nullopt;
}

void Tokenizer::save_pretrained(const std::filesystem::path& folder) const {
  with_path("save_pretrained", folder, [&] { write_files(folder, pipeline_->files, kOptionalTokenizerFiles); });
}

DecodeStream::DecodeStream(const Tokenizer& tokenizer, const DecodeOptions& options)
    : pipeline_(tokenizer.pipeline_), options_(options), stages_(pipeline_->decoder) {}

std::string DecodeStream::step(const std::vector<int64_t>& ids) {
  std::vector<std::string> tokens;
  for (const int64_t id : ids) {
    expect(id >= 0, "decode: an id cannot be negative, got ", id);
    const std::string* token = pipeline_->token_of(id);
    if (token != nullptr && !(options_.skip_special_tokens && pipeline_->is_special(*token))) tokens.push_back(*token);
  }
  return run(std::move(tokens), false);
}

std::string DecodeStream::finish() {
  std::string rest = run({}, true);
  stages_ = pipeline_->decoder;
  return rest;
}

std::string DecodeStream::run(std::vector<std::string> tokens, bool is_end) {
  for (const DecoderStage& stage : stages_) stage(tokens, is_end);
  std::string text;
  for (const std::string& token : tokens) text += token;
  return text;
}

}  // namespace ebb::models
