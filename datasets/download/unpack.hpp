#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace ebb::detail {

/// Makes `folder` from the regular files of a tar archive, whole or not at all.
void unpack(const std::filesystem::path& archive_path, const std::filesystem::path& folder, int64_t max_bytes);

}  // namespace ebb::detail
