#pragma once

// The backend's side of cuda::FastPath. The switches are in the core, so that they link without the backend.

#include <ebb/tensor/cuda.hpp>

namespace ebb::detail::cuda {

using ebb::cuda::FastPath;
using ebb::cuda::is_fast_path_enabled;

/// Counts the path as taken or as declined, and returns `is_taken`.
bool count(FastPath path, bool is_taken = true);

/// Whether the path is enabled and `applies`, which is counted.
inline bool takes(FastPath path, bool applies = true) { return is_fast_path_enabled(path) && count(path, applies); }

/// A bit for each.
int64_t disabled_fast_paths();

}  // namespace ebb::detail::cuda
