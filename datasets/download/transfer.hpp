#pragma once

#include <ebb/datasets/download.hpp>

namespace ebb::detail {

std::filesystem::path cache_of(const datasets::DownloadOptions& options);

/// Where files come from.
struct Source {
  /// Which the files' names follow.
  std::string url;
  /// For the header Authorization. It does not follow a redirection to another server.
  std::string token{};
};

/// Whether `path` has the size of `remote`, and its checksum if that is known.
bool is_whole_copy(const std::filesystem::path& path, const datasets::RemoteFile& remote);

/// Makes `path` a whole copy of the file, or returns what went wrong on the other side.
std::optional<std::string> fetch(const Source& source, const datasets::RemoteFile& remote,
                                 const std::filesystem::path& path, const datasets::DownloadOptions& options);

/// It has neither member if the server lacks the file.
struct Description {
  std::optional<datasets::RemoteFile> file{};
  std::optional<std::string> problem{};
};

/// What the headers of a file say. An ETag of 64 digits is taken for its SHA-256, as on the Hugging Face Hub.
Description describe(const Source& source, const std::string& name, const datasets::DownloadOptions& options);

}  // namespace ebb::detail
