#include <ebb/models/detail/encoders.hpp>
#include <ebb/models/encoder.hpp>
#include <ebb/nn/skip_init.hpp>
#include <ebb/tensor/random.hpp>

namespace ebb::models {

using namespace detail;
using namespace detail::models;

namespace {

std::vector<std::string> read_labels(const Settings& config) {
  const Json* names = config.find("id2label");
  std::vector<std::string> labels(names != nullptr ? names->size() : config.size("num_labels", 2));
  for (size_t i = 0; i < labels.size(); ++i)
    labels[i] = names != nullptr ? Settings(*names).text(std::to_string(i)) : "LABEL_" + std::to_string(i);
  return labels;
}

void set_labels(Json& config, const std::vector<std::string>& labels) {
  for (const char* outdated : {"id2label", "label2id", "num_labels", "problem_type"}) config.erase(outdated);
  for (size_t i = 0; i < labels.size(); ++i) {
    config["id2label"][std::to_string(i)] = labels[i];
    config["label2id"][labels[i]] = i;
  }
}

/// A model for tokens has a "classifier" too, which would give wrong results here.
void check_head(const Settings& config, const WeightFile& weights, bool is_roberta) {
  bool has_head = weights.has(is_roberta ? "classifier.out_proj.weight" : "classifier.weight");
  if (config.has("architectures")) {
    for (const Json& name : config.list("architectures"))
      has_head &= name.get<std::string>().ends_with("ForSequenceClassification");
  }
  expect(has_head, "the model has no head that classifies texts; give the option labels for a new one");
}

/// A missing pooler starts as the identity. It is then the same on each load, and an adapter need not hold it.
void supply_head(const nn::Module& model, double spread, WeightFile& weights) {
  for (const auto& [name, parameter] : model.named_parameters()) {
    const bool is_pooler = name.starts_with("bert.pooler.");
    if (weights.has(name) || !(is_pooler || name.starts_with("classifier."))) continue;
    Tensor values = zeros(parameter.shape());
    if (parameter.dim() == 2) values = is_pooler ? eye(parameter.size(0)) : randn(parameter.shape()) * spread;
    weights.supply(name, values);
  }
}

}  // namespace

Classifier::Classifier(const Files& files, const BertConfig& config, std::vector<std::string> labels)
    : PretrainedModel(files, config.context_length), labels_(std::move(labels)) {
  Group& body = add(config.is_roberta ? "roberta" : "bert", Group());
  bert_ = std::make_shared<Bert>(config, !config.is_roberta, [&](const char* name, auto layer) -> auto& {
    return body.add(name, std::move(layer));
  });
  dropout_ = &add("dropout", nn::Dropout(config.json.number("classifier_dropout", config.dropout)));
  nn::Linear output(config.features, std::ssize(labels_));
  if (config.is_roberta) {
    Group& head = add("classifier", Group());
    dense_ = &head.add("dense", nn::Linear(config.features, config.features));
    output_ = &head.add("out_proj", std::move(output));
  } else {
    dense_ = bert_->pooler();
    output_ = &add("classifier", std::move(output));
  }
}

Classifier load_classifier(const std::filesystem::path& folder, const LoadClassifierOptions& options) {
  return with_path("load_classifier", folder, [&] {
    Files files = read_configs(folder);
    Json json = parse(files, "config.json");
    const Settings settings(json);
    const BertConfig config(settings);
    WeightFile weights(folder, [&](const std::string& name) {
      return encoder_weight_name(name, config.is_roberta ? "roberta." : "bert.");
    });
    weights.leave_out("roberta.pooler.");
    const bool is_new = !options.labels.empty();
    if (is_new) {
      weights.leave_out("classifier.");
      set_labels(json, options.labels);
    } else {
      check_head(settings, weights, config.is_roberta);
    }
    set_architecture(json, "ForSequenceClassification");
    files["config.json"] = json.dump();

    Classifier model = nn::skip_init([&] { return Classifier(files, config, read_labels(settings)); });
    model.has_new_head_ = is_new;
    if (is_new) supply_head(model, settings.number("initializer_range", 0.02), weights);
    weights.load_into(model, {options.dtype, options.device, options.bits});
    return model;
  });
}

const Tensor& Classifier::some_parameter() const { return bert_->norm_weight(); }

Tensor Classifier::operator()(const Tensor& input_ids, const Tensor& attention_mask,
                              const Tensor& token_type_ids) const {
  check_ids(input_ids);
  check_length(input_ids.size(1));
  const Tensor first = first_tokens(states_of(*bert_, input_ids, attention_mask, token_type_ids), attention_mask);
  const bool is_roberta = bert_->pooler() == nullptr;
  return (*output_)((*dropout_)(tanh((*dense_)(is_roberta ? (*dropout_)(first) : first))));
}

}  // namespace ebb::models
