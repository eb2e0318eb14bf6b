#pragma once

#include <cstdint>
#include <ebb/tensor/dtype.hpp>
#include <ebb/tensor/shape.hpp>
#include <optional>
#include <string>
#include <vector>

namespace ebb {

/// For the readers of files.
struct LoadOptions {
  /// A file whose tensors would take more memory is refused before that is allocated. By default the limit is 4 GiB
  /// plus eight times the file's size, which only a compressed or sparse file can pass.
  std::optional<int64_t> max_bytes{};
  /// Of a file with named tensors, read only these. By default all are read.
  std::vector<std::string> names{};
};

/// What a file says about one of its tensors.
struct TensorInfo {
  /// The dtype that it would be read as. There is none if Ebb cannot read it, as for an array of strings.
  std::optional<DType> dtype{};
  Shape shape{};
};

}  // namespace ebb
