#pragma once

#include <ebb/tensor/state_dict.hpp>
#include <filesystem>

namespace ebb::train {

/// A model's tensors, with the names and sizes that it needs beside them. It is a plain safetensors file.
struct ModelFile {
  /// It refuses a checkpoint.
  static ModelFile load(const std::filesystem::path& path);
  void save(const std::filesystem::path& path) const;

  /// An entry of the metadata, which must be there.
  const std::string& text(const std::string& key) const;
  /// A list's items are the entries "key.0", "key.1" and so on. One that is not there is empty.
  std::vector<std::string> list(const std::string& key) const;
  void set_list(const std::string& key, const std::vector<std::string>& items);

  StateDict tensors{};
  std::map<std::string, std::string> metadata{};
};

}  // namespace ebb::train
