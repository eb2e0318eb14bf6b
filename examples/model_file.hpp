#pragma once

#include <ebb/tensor/safetensors.hpp>
#include <ebb/tensor/state_dict.hpp>
#include <iostream>

namespace examples {

/// A model's tensors, with the names and sizes that it needs beside them as safetensors metadata.
struct ModelFile {
  static ModelFile load(const std::string& path) {
    auto metadata = ebb::load_safetensors_metadata(path);
    if (metadata.contains("ebb.checkpoint_version"))
      throw ebb::Error(path + " is a checkpoint and not a model; train with --resume to get one");
    return {ebb::load_safetensors(path), std::move(metadata)};
  }
  static ModelFile load(const std::string& path, const std::string& program) {
    ModelFile file = load(path);
    if (file.metadata["program"] != program) throw ebb::Error(path + " is not a model that " + program + " saved");
    return file;
  }

  /// An empty path saves nothing.
  void save(const std::string& path) const {
    if (path.empty()) return;
    ebb::save_safetensors(path, tensors, {metadata});
    std::cout << "saved " << path << '\n';
  }

  const std::string& text(const std::string& key) const {
    if (!metadata.contains(key)) throw ebb::Error("the model's metadata lacks \"" + key + "\"");
    return metadata.at(key);
  }

  /// A list's items are named "key.0", "key.1" and so on.
  void set_list(const std::string& key, const std::vector<std::string>& items) {
    for (size_t i = 0; i < items.size(); ++i) metadata[item_key(key, i)] = items[i];
  }
  std::vector<std::string> list(const std::string& key) const {
    std::vector<std::string> items;
    while (metadata.contains(item_key(key, items.size()))) items.push_back(metadata.at(item_key(key, items.size())));
    return items;
  }
  static std::string item_key(const std::string& key, size_t index) { return key + "." + std::to_string(index); }

  ebb::StateDict tensors;
  std::map<std::string, std::string> metadata;
};

}  // namespace examples
