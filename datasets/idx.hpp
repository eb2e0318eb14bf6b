#pragma once

#include <ebb/tensor/load_options.hpp>
#include <ebb/tensor/tensor.hpp>
#include <filesystem>

namespace ebb::datasets {

/// Reads an IDX file, the format of MNIST, gzipped or not. Signed bytes and 16-bit integers widen to i32.
[[nodiscard]] Tensor load_idx(const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace ebb::datasets
