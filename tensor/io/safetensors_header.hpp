#pragma once

// The format: a little-endian u64 length, that many bytes of JSON, then every tensor's bytes without gaps.

#include <ebb/tensor/io/files.hpp>
#include <ebb/tensor/io/stored.hpp>

namespace ebb::detail {

struct SafetensorsHeader {
  struct Entry {
    std::optional<StoredType> type;  // if Ebb can read it
    std::string type_name;
    Shape shape;
    int64_t begin, end;  // within the data
  };

  static constexpr int64_t kMaxBytes = 100'000'000;

  /// The entries are known to cover the file's data exactly.
  static SafetensorsHeader read(InputFile& file);

  /// Places a tensor after those that were added before it.
  void add(const std::string& context, const std::string& name, DType dtype, const Shape& shape);
  /// All that comes before the data.
  std::string bytes(const std::string& context) const;

  std::map<std::string, Entry> entries;
  std::map<std::string, std::string> metadata;
  int64_t data_bytes = 0;
};

std::string tensor_context(const std::string& context, const std::string& name);

}  // namespace ebb::detail
