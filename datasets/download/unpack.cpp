#include <archive.h>
#include <archive_entry.h>
#include <dirent.h>
#include <unistd.h>

#include <array>
#include <ebb/datasets/download/unpack.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/files.hpp>
#include <fstream>

namespace ebb::detail {

namespace fs = std::filesystem;

namespace {

void copy_member(const std::string& context, archive* reader, const fs::path& path) {
  fs::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  std::array<char, 16384> piece;
  while (const la_ssize_t count = archive_read_data(reader, piece.data(), piece.size())) {
    check(count > 0, context, "the archive is truncated or damaged");
    file.write(piece.data(), count);
  }
  file.close();
  if (!file) fail(context, "cannot write ", path.string(), ": ", std::generic_category().message(errno));
}

void unpack_into(const std::string& context, const fs::path& archive_path, const fs::path& folder, int64_t max_bytes) {
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_format_tar(reader.get());
  const auto check_status = [&](int status) {
    const char* reason = archive_error_string(reader.get());
    check(status >= ARCHIVE_WARN, context, reason != nullptr ? reason : "the archive is damaged");
    return status;
  };
  check_status(archive_read_open_filename(reader.get(), archive_path.c_str(), 1 << 16));
  archive_entry* entry = nullptr;
  int64_t room = max_bytes;
  while (check_status(archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF) {
    if (archive_entry_filetype(entry) == AE_IFDIR) continue;
    const char* given = archive_entry_pathname(entry);
    const fs::path name = fs::path(given != nullptr ? given : "").lexically_normal();
    check(name.has_filename() && name.is_relative() && *name.begin() != "..", context, "\"", name.string(),
          "\" would lie outside the folder");
    check(archive_entry_filetype(entry) == AE_IFREG && archive_entry_hardlink(entry) == nullptr, context, "\"",
          name.string(), "\" is not a regular file");
    room -= archive_entry_size(entry);
    check(room >= 0, context, "it unpacks to more than max_bytes, ", max_bytes);
    copy_member(context, reader.get(), folder / name);
  }
}

/// Else a power cut could leave the finished folder with empty files. One call is far quicker than one for each file.
void flush_to_disk(const std::string& context, const fs::path& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> opened(opendir(folder.c_str()), closedir);
  if (!opened || syncfs(dirfd(opened.get())) != 0) fail(context, std::generic_category().message(errno));
}

}  // namespace

void unpack(const fs::path& archive_path, const fs::path& folder, int64_t max_bytes) {
  const std::string context = file_context("download", archive_path);
  const auto remove = [](const fs::path* path) {
    std::error_code ignored;
    fs::remove_all(*path, ignored);
  };
  const fs::path temporary = partial_name_beside(folder);
  const std::unique_ptr<const fs::path, decltype(remove)> cleanup(&temporary, remove);
  fs::create_directory(temporary);
  unpack_into(context, archive_path, temporary, max_bytes);
  flush_to_disk(context, temporary);
  std::error_code error;
  fs::rename(temporary, folder, error);
  check(fs::is_directory(folder), context, error.message());  // another process may have been first
}

}  // namespace ebb::detail
