#pragma once

// NumPy's files. Saving replaces a file whole, or not at all.

#include <ebb/tensor/load_options.hpp>
#include <ebb/tensor/state_dict.hpp>
#include <ebb/tensor/tensor.hpp>
#include <filesystem>
#include <map>
#include <string>

namespace ebb {

/// Integer types that Ebb lacks widen. An array in Fortran order keeps that layout.
[[nodiscard]] Tensor load_npy(const std::filesystem::path& path, const LoadOptions& options = {});
/// NumPy has no bf16, so that is refused.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

/// For save_npz().
struct NpzOptions {
  /// As numpy.savez_compressed.
  bool compressed = false;
};

/// The same for an archive of named arrays.
[[nodiscard]] StateDict load_npz(const std::filesystem::path& path, const LoadOptions& options = {});
/// Reads only the arrays' headers.
std::map<std::string, TensorInfo> list_npz(const std::filesystem::path& path);
void save_npz(const std::filesystem::path& path, const StateDict& tensors, const NpzOptions& options = {});

}  // namespace ebb
