#include <ebb/models/detail/encoders.hpp>
#include <ebb/models/encoder.hpp>
#include <ebb/nn/distances.hpp>
#include <ebb/nn/skip_init.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/reduction.hpp>
#include <limits>
#include <numeric>

namespace ebb::models {

using namespace detail;
using namespace detail::models;

namespace {

constexpr const char* kPoolingFile = "1_Pooling/config.json";

Pooling read_pooling(const Settings& config, const Json& json) {
  static const std::map<std::string, Pooling> modes{{"mean", Pooling::mean}, {"mean_tokens", Pooling::mean},
                                                    {"cls", Pooling::cls},   {"cls_token", Pooling::cls},
                                                    {"max", Pooling::max},   {"max_tokens", Pooling::max}};
  constexpr std::string_view kFlag = "pooling_mode_";
  std::string mode = config.text("pooling_mode", "");
  for (const auto& [key, value] : json.items()) {
    if (key.starts_with(kFlag) && value == true) mode += (mode.empty() ? "" : " with ") + key.substr(kFlag.size());
  }
  expect(modes.contains(mode), "Ebb does not implement the pooling \"", mode, "\" of ", kPoolingFile);
  return modes.at(mode);
}

/// From the files of sentence-transformers.
EmbedOptions read_embedding(const std::filesystem::path& folder, const Files& files, int64_t context_length) {
  const Json tokenizer = parse(read_files(folder, std::array{"tokenizer_config.json"}), "tokenizer_config.json");
  const auto context = static_cast<double>(context_length);
  const auto usual_length =
      static_cast<int64_t>(std::clamp(Settings(tokenizer).number("model_max_length", context), 1.0, context));
  const Json sentences = parse(files, "sentence_bert_config.json");
  const Json prompts = parse(files, "config_sentence_transformers.json");
  Settings(sentences).allow_only("do_lower_case", false);
  Settings(prompts).allow_only("default_prompt_name", nullptr);
  EmbedOptions options{Pooling::mean, false,
                       std::min(Settings(sentences).size("max_seq_length", usual_length, kMostRows), context_length)};
  for (const Json& module : parse(files, "modules.json")) {
    const std::string type = Settings(module).text("type");
    if (type.ends_with(".Pooling")) {
      expect(files.contains(kPoolingFile), "modules.json names a pooling, but ", kPoolingFile, " is missing");
      const Json pooling = parse(files, kPoolingFile);
      options.pooling = read_pooling(Settings(pooling), pooling);
    } else if (type.ends_with(".Normalize")) {
      options.normalize = true;
    } else if (!type.ends_with(".Transformer")) {
      refuse("Ebb does not implement the module ", type, " of modules.json");
    }
  }
  return options;
}

/// Takes texts off the start of `order`, which is sorted by length, until there are enough tokens for a large product.
BertBatches next_batches(const std::vector<std::vector<int64_t>>& texts, std::span<const int64_t>& order,
                         Device device) {
  const size_t most_tokens = device == Device::cpu ? 768 : 16'384;  // on the CPU, the states should stay in the cache
  BertBatches batches;
  for (size_t tokens = 0; !order.empty() && tokens < most_tokens;) {
    const size_t length = texts[order[0]].size();
    std::vector<int64_t> ids;
    for (; !order.empty() && texts[order[0]].size() == length && tokens < most_tokens; order = order.subspan(1)) {
      ids.insert(ids.end(), texts[order[0]].begin(), texts[order[0]].end());
      tokens += length;
    }
    batches.push_back({tensor(ids, {.device = device}).reshape({-1, static_cast<int64_t>(length)})});
  }
  return batches;
}

}  // namespace

Encoder::Encoder(const Files& files, const BertConfig& config, bool has_pooler)
    : PretrainedModel(files, config.context_length),
      bert_(std::make_shared<Bert>(config, has_pooler, [this](const char* name, auto layer) -> auto& {
        return this->add(name, std::move(layer));
      })) {}

Encoder load_encoder(const std::filesystem::path& folder, const LoadModelOptions& options) {
  return with_path("load_encoder", folder, [&] {
    Files files = read_configs(folder);
    Json json = parse(files, "config.json");
    const Settings settings(json);
    const BertConfig config(settings);
    set_architecture(json, "Model");
    files["config.json"] = json.dump();
    WeightFile weights(folder, [](const std::string& name) { return encoder_weight_name(name, ""); });
    weights.leave_out("classifier.");
    Encoder model = nn::skip_init([&] { return Encoder(files, config, weights.has("pooler.dense.weight")); });
    model.defaults_ = read_embedding(folder, files, config.context_length);
    weights.load_into(model, options);
    return model;
  });
}

const Tensor& Encoder::some_parameter() const { return bert_->norm_weight(); }

Tensor Encoder::operator()(const Tensor& input_ids, const Tensor& attention_mask, const Tensor& token_type_ids) const {
  check_ids(input_ids);
  check_length(input_ids.size(1));
  return states_of(*bert_, input_ids, attention_mask, token_type_ids);
}

Tensor Encoder::pooled(const Tensor& states, const Tensor& attention_mask, const EmbedOptions& options) const {
  const Tensor wide = states.dtype() == DType::f64 ? states : states.to(DType::f32);
  const Tensor is_token = attention_mask.defined() ? attention_mask.unsqueeze(2) != 0 : Tensor();
  const auto padded_with = [&](double value) { return is_token.defined() ? where(is_token, wide, value) : wide; };
  Tensor result;
  switch (options.pooling.value_or(defaults_.pooling.value_or(Pooling::mean))) {
    case Pooling::cls: result = first_tokens(wide, attention_mask); break;
    case Pooling::max: result = amax(padded_with(-std::numeric_limits<double>::infinity()), 1); break;
    case Pooling::mean:
      result = is_token.defined() ? sum(padded_with(0), 1) / maximum(sum(is_token, 1), 1) : mean(wide, 1);
  }
  return options.normalize.value_or(defaults_.normalize == true) ? nn::normalize(result) : result;
}

Tensor Encoder::embed(const EncodedBatch& batch, const EmbedOptions& options) const {
  return pooled((*this)(batch.input_ids, batch.attention_mask, batch.token_type_ids), batch.attention_mask, options);
}

Tensor Encoder::embed(const Tokenizer& tokenizer, const std::vector<std::string>& texts,
                      const EmbedOptions& options) const {
  const NoGrad no_grad;
  std::vector<std::vector<int64_t>> ids;
  for (const std::string& text : texts) {
    within([&] { return text_of("embed: text ", ids.size()); },
           [&] {
             std::vector<int64_t> own =
                 tokenizer.encode(text, {.max_length = options.max_length ? options.max_length : defaults_.max_length});
             expect(!own.empty(), "it has no token");
             check_length(std::ssize(own));
             ids.push_back(std::move(own));
           });
  }
  std::vector<int64_t> order(texts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t text) { return ids[text].size(); });

  Tensor embeddings = empty({std::ssize(texts), bert_->features()}, {.device = device()});
  for (std::span<const int64_t> left = order; !left.empty();) {
    const auto first = left.begin();
    const BertBatches batches = next_batches(ids, left, device());
    const Tensor states = (*bert_)(batches);
    const Tensor own = join_batches(
        batches, [&](const BertBatch& /*batch*/, const auto& part) { return pooled(part(states), {}, options); });
    embeddings.index_copy_(0, tensor(std::vector(first, first + own.size(0)), {.device = device()}),
                           own.to(DType::f32));
  }
  return embeddings;
}

}  // namespace ebb::models
