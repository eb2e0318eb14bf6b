#include <ebb/models/architectures/common.hpp>
#include <ebb/tensor/logic.hpp>

namespace ebb::detail::models {

std::string architecture_of(const Settings& config, std::initializer_list<std::string_view> known) {
  std::string type = config.text("model_type");
  std::string names;
  for (const std::string_view name : known) names.append(names.empty() ? "" : ", ").append(name);
  expect(std::ranges::count(known, type) > 0, "it does not load the architecture \"", type, "\", only ", names);
  for (const char* key : {"quantization_config", "auto_map", "per_layer_config"})
    config.allow_only(key, Json::object());
  config.allow_only("pruned_heads", Json::object());
  config.allow_only("add_cross_attention", false);
  return type;
}

Activation activation_of(const Settings& config, std::string_view key, const std::string& fallback) {
  const std::string name = config.text(key, fallback);
  if (name == "silu" || name == "swish") return nn::silu;
  if (name == "relu") return [](const Tensor& x) { return relu(x); };
  if (name == "gelu") return [](const Tensor& x) { return nn::gelu(x); };
  if (name != "gelu_new" && name != "gelu_pytorch_tanh" && name != "gelu_fast") config.refuse_value(key);
  return [](const Tensor& x) { return nn::gelu(x, {nn::GELUOptions::Approximate::tanh}); };
}

int64_t heads_of(const Settings& config, std::string_view key, int64_t fallback, int64_t features) {
  const int64_t heads = config.size(key, fallback);
  expect(features % heads == 0, "the setting ", key, " must divide ", features, ", got ", heads);
  return heads;
}

void check_ids(const Tensor& ids) {
  if (ids.dim() != 2 || ids.numel() == 0 || (ids.dtype() != DType::i64 && ids.dtype() != DType::i32))
    refuse("the ids must be i64 or i32 [batch, length] with at least one token, got ", ids.dtype(), ids.shape());
}

Tensor tokens_by(const Tensor& mask, const Shape& shape) {
  if (mask.shape() != shape) refuse("the attention mask must have the shape ", shape, ", got ", mask.shape());
  return mask != 0;
}

}  // namespace ebb::detail::models
