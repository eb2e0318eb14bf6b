#pragma once

#include <filesystem>
#include <string>

namespace ebb::detail {

/// A file or a pipe, gzipped or not, as UTF-8 without a byte order mark. `encoding` is a name that iconv knows.
std::string read_text(const std::string& context, const std::filesystem::path& path, const std::string& encoding,
                      int64_t max_bytes);

}  // namespace ebb::detail
