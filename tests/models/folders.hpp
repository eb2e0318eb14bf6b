#pragma once

// The tiny models of tests/fixtures/language_models.py, as folders.

#include <ebb/tensor/safetensors.hpp>
#include <nlohmann/json.hpp>

#include "support/files.hpp"

namespace ebb::test {

using Json = nlohmann::json;

inline const Json& model_settings(const std::string& model) {
  static const Json all = Json::parse(read_file(EBB_FIXTURES "/language_models.json"));
  return all.at(model);
}

inline Tensor answer(const std::string& name) { return fixture("language_models").at(name); }

/// With a token for each of its 64 ids: four special ones, and then the characters from the space on.
class ModelFolder : public TemporaryFolder {
 public:
  explicit ModelFolder(const std::string& model, const Json& changes = Json::object()) {
    Json config = model_settings(model).at("config");
    config.update(changes);
    write("config.json", config.dump());
    set_weights(fixture_part("language_models", model + ".weights."));
    Json tokenizer = Json::parse(R"({"normalizer": {"type": "Replace", "pattern": {"String": "\n"}, "content": "$"},
        "decoder": {"type": "Fuse"}, "model": {"merges": [], "unk_token": "<unk>"}})");
    for (int id = 0; const char* token : {"<pad>", "<s>", "</s>", "<unk>"}) {
      tokenizer["added_tokens"].push_back({{"id", id}, {"content", token}, {"special", true}});
      tokenizer["model"]["vocab"][token] = id++;
    }
    for (int id = 4; id < 64; ++id) tokenizer["model"]["vocab"][std::string(1, static_cast<char>(' ' + id - 4))] = id;
    write("tokenizer.json", tokenizer.dump());
    if (!model_settings(model).contains("adapter")) return;
    write("adapter/adapter_config.json", model_settings(model).at("adapter").dump());
    save_safetensors(adapter() / "adapter_model.safetensors", fixture_part("language_models", model + ".adapter."));
  }

  std::filesystem::path adapter() const { return path() / "adapter"; }
  StateDict weights() const { return load_safetensors(path() / "model.safetensors"); }
  void set_weights(const StateDict& state) const { save_safetensors(path() / "model.safetensors", state); }
};

}  // namespace ebb::test
