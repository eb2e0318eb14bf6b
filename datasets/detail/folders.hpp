#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace ebb::detail {

/// The shallowest file or folder of that name, in `folder` or up to two levels below. Letter case, punctuation and
/// a .gz do not count.
std::optional<std::filesystem::path> find_entry(const std::string& context, const std::filesystem::path& folder,
                                                const std::string& name,
                                                std::filesystem::file_type type = std::filesystem::file_type::regular);

}  // namespace ebb::detail
