#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

namespace ebb {

/// Takes the next bytes of a file.
using ByteSink = std::function<void(std::string_view)>;

/// Writes a file whole or not at all, as Ebb's own formats do. `fill` gives the bytes, in any number of pieces. Until
/// it has returned, and on any failure, `path` is untouched.
void write_atomically(const std::filesystem::path& path, const std::function<void(const ByteSink&)>& fill);

}  // namespace ebb
