#pragma once

// The adapters of nn::add_lora() as folders in the format of PEFT. They work with any module.

#include <ebb/nn/lora.hpp>
#include <filesystem>

namespace ebb::models {

/// For save_adapter().
struct SaveAdapterOptions {
  /// The name of the model that it belongs to, with which PEFT can fetch that.
  std::string base_model{};
};

/// Writes adapter_config.json and adapter_model.safetensors. It refuses a model with a trainable weight, or a new head,
/// that is not in modules_to_save.
void save_adapter(const nn::Module& model, const std::filesystem::path& folder, const SaveAdapterOptions& options = {});

/// Adds the folder's adapters to a model that has none, as nn::add_lora() would, so they can go on training. A setting
/// that Ebb lacks is refused by name. After an error, the model gives the same results as before.
void load_adapter(nn::Module& model, const std::filesystem::path& folder);

}  // namespace ebb::models
