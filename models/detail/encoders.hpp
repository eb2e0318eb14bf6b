#pragma once

// What Encoder and Classifier share.

#include <ebb/models/architectures/bert.hpp>
#include <ebb/models/detail/weights.hpp>
#include <ebb/tensor/indexing.hpp>
#include <ebb/tensor/reduction.hpp>

namespace ebb::detail::models {

/// A file's name for a tensor, as BertModel or the classifier has it. Empty for the heads of other tasks.
inline std::string encoder_weight_name(std::string name, const std::string& prefix) {
  name = without_prefix(without_prefix(name, "bert."), "roberta.");
  if (name.starts_with("classifier.")) return name;
  if (name.starts_with("cls.") || name.starts_with("lm_head.") || name.starts_with("qa_outputs.") ||
      name.ends_with("_ids"))
    return "";
  if (name.ends_with(".gamma")) name.replace(name.rfind('.'), name.size(), ".weight");
  if (name.ends_with(".beta")) name.replace(name.rfind('.'), name.size(), ".bias");
  return prefix + name;
}

/// Names the class with which transformers loads what Ebb saves.
inline void set_architecture(Json& config, const std::string& head) {
  static const std::map<std::string, std::string> classes{
      {"bert", "Bert"}, {"roberta", "Roberta"}, {"xlm-roberta", "XLMRoberta"}};
  config["architectures"] = {classes.at(config.at("model_type")) + head};
}

/// [batch, length, features].
inline Tensor states_of(const Bert& bert, const Tensor& ids, const Tensor& mask, const Tensor& types) {
  if (types.defined() && types.shape() != ids.shape())
    refuse("the token types must have the ids' shape ", ids.shape(), ", got ", types.shape());
  const BertBatch batch{ids, types, mask.defined() ? tokens_by(mask, ids.shape()).unsqueeze(1).unsqueeze(1) : mask};
  return bert({batch}).unflatten(0, ids.shape());
}

/// The state of each sequence's first token, on whichever side the padding is.
inline Tensor first_tokens(const Tensor& states, const Tensor& mask) {
  if (!mask.defined()) return states.select(1, 0);
  const Tensor first = argmax((mask != 0).to(DType::i32), 1).reshape({-1, 1, 1});
  return gather(states, 1, first.expand({-1, 1, states.size(2)})).squeeze(1);
}

}  // namespace ebb::detail::models
