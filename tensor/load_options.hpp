#pragma once

#include <cstdint>

namespace ebb {

/// For the readers of files.
struct LoadOptions {
  /// A file whose tensors would take more memory is refused before that is allocated.
  int64_t max_bytes = int64_t{1} << 32;
};

}  // namespace ebb
