#pragma once

// A model's weights, from its folder and back.

#include <ebb/models/detail/json.hpp>
#include <ebb/models/pretrained.hpp>
#include <ebb/tensor/load_options.hpp>

namespace ebb::detail::models {

inline constexpr std::array kOptionalConfigs{"generation_config.json", "modules.json", "1_Pooling/config.json",
                                             "sentence_bert_config.json", "config_sentence_transformers.json"};

/// config.json, and those of the others that the folder has.
inline Files read_configs(const std::filesystem::path& folder) {
  check_folder(folder);
  Files files = read_files(folder, kOptionalConfigs);
  files["config.json"] = read_file(folder / "config.json");
  return files;
}

class WeightFile {
 public:
  /// Reads the header. `rename` gives the model's name for a tensor, or an empty one to leave it out.
  WeightFile(const std::filesystem::path& folder, const std::function<std::string(std::string)>& rename);

  bool has(const std::string& name) const { return stored_.contains(name); }
  void leave_out(std::string_view prefix);
  [[nodiscard]] Tensor read(const std::string& name) const;
  /// For a layer that the file lacks. It is still to be trained, and so is not quantized.
  void supply(const std::string& name, Tensor values) { supplied_[name] = std::move(values); }

  /// For a model that was built under skip_init(), which ends up in evaluation mode.
  void load_into(nn::Module& model, const ebb::models::LoadModelOptions& options) const;

 private:
  struct Stored {
    std::string name;
    TensorInfo info;
  };

  void check_fit(const nn::Module& model) const;
  void read_all(const std::function<void(const std::string&, const Tensor&)>& take) const;

  std::filesystem::path path_;
  std::map<std::string, Stored> stored_;  // by the model's names
  StateDict supplied_;
};

struct FileWeights {
  /// In floating point, and a tied one only under its first name.
  StateDict tensors;
  bool has_ties = false;
};
FileWeights weights_to_save(const ebb::models::PretrainedModel& model);

/// `name` without `prefix`, if it starts so.
inline std::string without_prefix(const std::string& name, std::string_view prefix) {
  return name.substr(name.starts_with(prefix) ? prefix.size() : 0);
}

}  // namespace ebb::detail::models
