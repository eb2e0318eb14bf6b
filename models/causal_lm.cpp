#include <ebb/autograd/checkpoint.hpp>
#include <ebb/models/architectures/gpt2.hpp>
#include <ebb/models/architectures/llama.hpp>
#include <ebb/models/causal_lm.hpp>
#include <ebb/models/detail/weights.hpp>
#include <ebb/nn/loss.hpp>
#include <ebb/nn/skip_init.hpp>
#include <ebb/tensor/grad_mode.hpp>
#include <ebb/tensor/logic.hpp>
#include <ebb/tensor/math.hpp>
#include <ebb/tensor/reduction.hpp>
#include <ebb/tensor/statistics.hpp>

namespace ebb::models {

using namespace detail;
using namespace detail::models;

namespace {

constexpr int64_t kIgnored = -100;

std::vector<int64_t> read_eos_tokens(const Files& files) {
  for (const char* name : {"generation_config.json", "config.json"}) {
    const Json json = parse(files, name);
    if (const Json* ids = Settings(json).find("eos_token_id"))
      return ids->is_array() ? ids->get<std::vector<int64_t>>() : std::vector{ids->get<int64_t>()};
  }
  return {};
}

/// Older files hold masks and frequencies too, and those of a model without its head lack the prefix.
std::string decoder_weight_name(std::string_view body, const std::string& name) {
  if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name.ends_with(".inv_freq")) return "";
  const std::string prefix = text_of(body, ".");
  return name.starts_with("lm_head.") ? name : prefix + without_prefix(name, prefix);
}

/// As in transformers, a head that the file has apart stays apart if it differs.
bool take_head_as_tied(WeightFile& weights, const std::string& embeddings) {
  if (weights.has("lm_head.weight") && !equal(weights.read("lm_head.weight"), weights.read(embeddings))) return false;
  weights.leave_out("lm_head.weight");
  return true;
}

/// For a head whose call does more than one product. The backward pass computes each part's logits again.
Tensor loss_through(const nn::Linear& head, const Tensor& rows, const Tensor& targets) {
  constexpr int64_t kPartRows = 128;
  const auto part_loss = [&head](const Tensor& own_rows, const Tensor& own_targets) {
    const Tensor logits = head(own_rows);
    return nn::cross_entropy(logits.dtype() == DType::f64 ? logits : logits.to(DType::f32), own_targets,
                             {.reduction = nn::Reduction::sum});
  };
  Tensor total = zeros({}, {.device = rows.device()});
  for (int64_t row = 0; row < rows.size(0); row += kPartRows)
    total = total + checkpoint(part_loss, rows.slice(0, row, row + kPartRows), targets.slice(0, row, row + kPartRows));
  return total / sum(targets != kIgnored);
}

}  // namespace

template <class Body>
CausalLM::CausalLM(Body body, const Files& files, bool ties_head)
    : PretrainedModel(files, body.context_length),
      decoder_(add(Body::kName, std::move(body))),
      lm_head(
          add("lm_head", nn::Linear(decoder_.embeddings().size(1), decoder_.embeddings().size(0), {.bias = false}))),
      eos_token_ids_(read_eos_tokens(files)) {
  if (ties_head) tie_parameter("lm_head.weight", decoder_.embeddings());
}

CausalLM load_causal_lm(const std::filesystem::path& folder, const LoadModelOptions& options) {
  return with_path("load_causal_lm", folder, [&] {
    const Files files = read_configs(folder);
    const Json json = parse(files, "config.json");
    const Settings config(json);
    const auto load = [&]<class Body>(std::type_identity<Body> /*type*/, bool ties_by_default) {
      Body body = nn::skip_init([&] { return Body(config); });
      WeightFile weights(folder, std::bind_front(decoder_weight_name, Body::kName));
      const bool ties =
          config.flag("tie_word_embeddings", ties_by_default) && take_head_as_tied(weights, Body::kEmbeddings);
      CausalLM model = nn::skip_init([&] { return CausalLM(std::move(body), files, ties); });
      weights.load_into(model, options);
      return model;
    };
    const bool is_gpt2 = architecture_of(config, {"llama", "qwen2", "qwen3", "gpt2"}) == "gpt2";
    return is_gpt2 ? load(std::type_identity<Gpt2>(), true) : load(std::type_identity<Llama>(), false);
  });
}

const Tensor& CausalLM::some_parameter() const { return decoder_.last_norm(); }

Tensor CausalLM::operator()(const Tensor& input_ids, const Tensor& attention_mask, KVCache* cache) const {
  const GradMode mode(is_grad_enabled() && cache == nullptr);
  return lm_head(hidden_states(input_ids, attention_mask, cache));
}

Tensor CausalLM::hidden_states(const Tensor& input_ids, const Tensor& attention_mask, KVCache* cache) const {
  const GradMode mode(is_grad_enabled() && cache == nullptr);
  check_ids(input_ids);
  const int64_t past = cache != nullptr ? cache->length() : 0;
  const int64_t length = past + input_ids.size(1);
  DecoderCall call{.cache = cache};
  if (attention_mask.defined()) {
    const Tensor is_token = tokens_by(attention_mask, {input_ids.size(0), length});
    if (length > context_length()) check_length(max(sum(is_token, 1)).item<int64_t>());
    call.positions = maximum(cumsum(is_token, 1).slice(1, past) - 1, 0);
    call.mask = is_token.unsqueeze(1).unsqueeze(1);
  } else {
    check_length(length);
    call.positions = arange(past, length, {.device = input_ids.device()}).unsqueeze(0);
  }
  Tensor states = decoder_(input_ids, call);
  if (cache != nullptr) cache->advance(input_ids.size(1));
  return states;
}

Tensor CausalLM::loss(const Tensor& input_ids, const LanguageLossOptions& options) const {
  const auto& [labels, attention_mask] = options;
  const Tensor rows = hidden_states(input_ids, attention_mask).slice(1, 0, -1).flatten(0, 1);
  const Tensor& given = labels.defined() ? labels : input_ids;
  if (given.shape() != input_ids.shape())
    refuse("loss: the labels must have the ids' shape ", input_ids.shape(), ", got ", given.shape());
  Tensor targets = given.slice(1, 1);
  if (attention_mask.defined()) {
    const Tensor is_token = attention_mask != 0;
    targets = where(is_token.slice(1, 0, -1) & is_token.slice(1, 1), targets, kIgnored);
  }
  // A head that has been replaced has given up its weight.
  if (lm_head.has_hooks() || !lm_head.weight.defined()) return loss_through(lm_head, rows, targets.flatten());
  return nn::linear_cross_entropy(rows, lm_head.weight, targets.flatten(), {.linear_bias = lm_head.bias});
}

}  // namespace ebb::models
