#pragma once

#include <string>

namespace ebb::detail {

/// `bytes` as UTF-8 without a byte order mark. `encoding` is a name that iconv knows.
std::string decode(const std::string& context, std::string bytes, const std::string& encoding);

}  // namespace ebb::detail
