#pragma once

#include <filesystem>

namespace ebb::detail {

/// $XDG_CACHE_HOME/ebb, or else $HOME/.cache/ebb. It may not exist yet. It is empty if neither variable is set.
std::filesystem::path user_cache_folder();

}  // namespace ebb::detail
