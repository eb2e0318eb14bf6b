#pragma once

#include <ebb/datasets/download.hpp>

namespace ebb::detail {

/// Whether `path` has the size and the checksum of `remote`.
bool is_whole_copy(const std::filesystem::path& path, const datasets::RemoteFile& remote);

/// Makes `path` a whole copy of the file below `url`, or returns what went wrong on the other side.
std::optional<std::string> fetch(const std::string& url, const datasets::RemoteFile& remote,
                                 const std::filesystem::path& path, const datasets::DownloadOptions& options);

}  // namespace ebb::detail
