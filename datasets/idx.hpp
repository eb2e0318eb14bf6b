#pragma once

#include <ebb/tensor/tensor.hpp>
#include <filesystem>

namespace ebb::datasets {

struct IdxOptions {
  /// A file that declares more bytes of elements is refused before anything is allocated.
  int64_t max_bytes = int64_t{1} << 32;
};

/// Reads an IDX file, the format of MNIST, gzipped or not. Signed bytes and 16-bit integers widen to i32.
Tensor load_idx(const std::filesystem::path& path, const IdxOptions& options = {});

}  // namespace ebb::datasets
