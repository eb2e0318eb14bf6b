#pragma once

#include <filesystem>
#include <optional>

namespace ebb::detail {

/// How many cores' worth of time the process's control groups allow it, rounded up, if they set a limit.
/// `root` is the folder that holds proc and sys.
std::optional<int> cpu_quota(const std::filesystem::path& root);

/// The cores that the process may run on, or its quota if that is less. It looks once.
int available_cores();

}  // namespace ebb::detail
