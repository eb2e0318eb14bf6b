#pragma once

#include <ebb/tensor/tensor.hpp>
#include <filesystem>
#include <map>
#include <string>

namespace ebb {

/// Writes a file that PyTorch's `safetensors` package reads. It replaces `path` whole, or not at all.
void save_safetensors(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors);

/// Reads every tensor of a file onto the CPU. The header may take up to 100 MB, the format's own limit.
std::map<std::string, Tensor> load_safetensors(const std::filesystem::path& path);

}  // namespace ebb
