#include <ebb/autograd/variable.hpp>
#include <ebb/models/adapters.hpp>
#include <ebb/models/causal_lm.hpp>
#include <ebb/models/detail/weights.hpp>
#include <ebb/models/encoder.hpp>
#include <ebb/tensor/safetensors.hpp>
#include <set>

namespace ebb::models {

using namespace detail;
using namespace detail::models;

namespace {

constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr const char* kAdapterWeights = "adapter_model.safetensors";
constexpr std::string_view kPeftPrefix = "base_model.model.";

/// For "a.lora_A.weight" and "a.lora_B.weight", it is "a".
std::optional<std::string> adapted_layer(const std::string& name) {
  if (!name.ends_with(".lora_A.weight") && !name.ends_with(".lora_B.weight")) return {};
  return name.substr(0, name.rfind(".lora_"));
}

/// The layers follow from the tensors' names, whichever way the file has chosen them.
nn::LoraOptions read_lora(const Settings& config) {
  config.allow_only("peft_type", "LORA");
  config.allow_only("bias", "none");
  for (const char* key : {"use_dora", "use_qalora", "lora_bias"}) config.allow_only(key, false);
  for (const char* key : {"rank_pattern", "alpha_pattern"}) config.allow_only(key, Json::object());
  for (const char* key :
       {"layer_replication", "target_parameters", "trainable_token_indices", "alora_invocation_tokens", "arrow_config"})
    config.allow_only(key, Json::array());
  // The other ways to start change the model's own weights too.
  const Json* start = config.find("init_lora_weights");
  if (start != nullptr && !start->is_boolean() && *start != "gaussian" && *start != "eva" && *start != "orthogonal")
    config.refuse_value("init_lora_weights");
  return {.r = config.size("r", 8, 4096),
          .lora_alpha = config.number("lora_alpha", 8),
          .lora_dropout = config.number("lora_dropout", 0),
          .use_rslora = config.flag("use_rslora", false)};
}

/// What has been trained, or drawn at random, must not get lost.
void check_all_is_saved(const nn::Module& model, const StateDict& saved) {
  const auto* classifier = dynamic_cast<const Classifier*>(&model);
  for (const auto& [name, parameter] : model.named_parameters()) {
    const bool is_new = classifier != nullptr && classifier->has_new_head() && name.starts_with("classifier.");
    if (saved.contains(name) || !(is_new || parameter.requires_grad())) continue;
    refuse(name, is_new ? " is new" : " trains",
           ", but is not in modules_to_save; merge the adapters and save the whole model");
  }
}

/// PEFT matches the ends of names in other ways, so it gets whole ones.
std::vector<std::string> whole_names(const nn::Module& model, const std::vector<std::string>& ends) {
  std::vector<std::string> names;
  for (const auto& named : model.named_modules()) {
    if (std::ranges::any_of(ends, [&](const std::string& end) { return ("." + named.first).ends_with("." + end); }))
      names.push_back(named.first);
  }
  return names;
}

void check_adapter_state(const nn::Module& model, const StateDict& state) {
  const StateDict own = model.state_dict();
  for (const auto& [name, values] : state) expect(own.contains(name), "the model has no weight ", name);
  for (const auto& [name, values] : nn::lora_state_dict(model)) expect(state.contains(name), "the file lacks ", name);
}

}  // namespace

void save_adapter(const nn::Module& model, const std::filesystem::path& folder, const SaveAdapterOptions& options) {
  with_path("save_adapter", folder, [&] {
    const std::optional<nn::LoraOptions> lora = nn::lora_options(model);
    if (!lora) refuse("the model has no adapters; nn::add_lora() adds them");
    const StateDict state = nn::lora_state_dict(model);
    check_all_is_saved(model, state);
    StateDict tensors;
    std::set<std::string> layers;
    bool is_transposed = false;
    for (const auto& [name, values] : state) {
      tensors[std::string(kPeftPrefix) + name] = values;
      if (const std::optional<std::string> layer = adapted_layer(name)) layers.insert(*layer);
    }
    for (const std::string& layer : layers) is_transposed |= model.get_submodule<nn::Linear>(layer).is_transposed();
    const Json config{
        {"peft_type", "LORA"},
        {"task_type", dynamic_cast<const CausalLM*>(&model) != nullptr ? Json("CAUSAL_LM") : Json()},
        {"base_model_name_or_path", options.base_model.empty() ? Json() : Json(options.base_model)},
        {"r", lora->r},
        {"lora_alpha", lora->lora_alpha},
        {"lora_dropout", lora->lora_dropout},
        {"use_rslora", lora->use_rslora},
        {"target_modules", layers},
        {"modules_to_save", lora->modules_to_save.empty() ? Json() : Json(whole_names(model, lora->modules_to_save))},
        {"fan_in_fan_out", is_transposed}};
    const Files files{{kAdapterConfig, config.dump(2) + '\n'}};
    make_folder(folder);
    save_safetensors(folder / kAdapterWeights, tensors, {.metadata = {{"format", "pt"}}});
    write_files(folder, files);
  });
}

void load_adapter(nn::Module& model, const std::filesystem::path& folder) {
  with_path("load_adapter", folder, [&] {
    const Json config = parse(kAdapterConfig, read_file(folder / kAdapterConfig));
    nn::LoraOptions options = read_lora(Settings(config));
    StateDict state;
    std::set<std::string> adapted;
    std::set<std::string> saved;
    for (const auto& [stored, values] : load_safetensors(folder / kAdapterWeights)) {
      const std::string name = without_prefix(stored, kPeftPrefix);
      if (name.find(".base_layer.") != std::string::npos) continue;  // a copy of a frozen weight
      expect(name.find(".lora_embedding_") == std::string::npos, "Ebb does not adapt embeddings, as ", name, " would");
      state[name] = values;
      const std::optional<std::string> layer = adapted_layer(name);
      (layer ? adapted : saved).insert(layer.value_or(name.substr(0, name.rfind('.'))));
    }
    expect(!adapted.empty(), kAdapterWeights, " has no adapter");
    options.target_modules.assign(adapted.begin(), adapted.end());
    options.modules_to_save.assign(saved.begin(), saved.end());

    Tensors trained = model.parameters();
    std::erase_if(trained, std::not_fn(&Tensor::requires_grad));
    nn::add_lora(model, options);
    try {
      check_adapter_state(model, state);
      model.load_state_dict(state, {.strict = false});
    } catch (...) {
      nn::remove_lora(model);
      model.set_requires_grad(false);
      for (const Tensor& parameter : trained) set_requires_grad(parameter, true);
      throw;
    }
  });
}

}  // namespace ebb::models
