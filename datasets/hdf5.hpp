#pragma once

// HDF5 files, as h5py reads and writes them. Link ebb::hdf5.

#include <ebb/tensor/load_options.hpp>
#include <ebb/tensor/state_dict.hpp>
#include <ebb/tensor/tensor.hpp>
#include <filesystem>
#include <map>
#include <string>

namespace ebb::datasets {

/// Every dataset of a file, by its path without the first slash: "train/images". Integer types that Ebb lacks widen.
[[nodiscard]] StateDict load_hdf5(const std::filesystem::path& path, const LoadOptions& options = {});
/// One of them. The file's others may be of any type.
[[nodiscard]] Tensor load_hdf5_dataset(const std::filesystem::path& path, const std::string& name,
                                       const LoadOptions& options = {});
/// The names, without reading any values.
std::map<std::string, TensorInfo> list_hdf5(const std::filesystem::path& path);

/// A slash in a name makes a group. It replaces `path` whole, or not at all.
void save_hdf5(const std::filesystem::path& path, const StateDict& tensors);

}  // namespace ebb::datasets
