#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace ebb::detail {

/// Makes `folder` from the regular files of a tar archive, whole or not at all.
void unpack(const std::filesystem::path& archive_path, const std::filesystem::path& folder,
            std::optional<int64_t> max_bytes);

}  // namespace ebb::detail
