#pragma once

#include <ebb/tensor/load_options.hpp>
#include <ebb/tensor/state_dict.hpp>
#include <ebb/tensor/tensor.hpp>
#include <filesystem>
#include <map>
#include <string>

namespace ebb {

/// For save_safetensors().
struct SafetensorsOptions {
  /// Any UTF-8 text.
  std::map<std::string, std::string> metadata{};
};

/// Writes a file that PyTorch's `safetensors` package reads. It replaces `path` whole, or not at all.
void save_safetensors(const std::filesystem::path& path, const StateDict& tensors,
                      const SafetensorsOptions& options = {});

/// Reads the tensors onto the CPU. `path` is a file, the .json index of a sharded model, or a folder with one of the
/// two. Integer types that Ebb lacks widen, and floats of eight bits become bf16.
[[nodiscard]] StateDict load_safetensors(const std::filesystem::path& path, const LoadOptions& options = {});

/// These read only the header.
std::map<std::string, TensorInfo> list_safetensors(const std::filesystem::path& path);
std::map<std::string, std::string> load_safetensors_metadata(const std::filesystem::path& path);

}  // namespace ebb
