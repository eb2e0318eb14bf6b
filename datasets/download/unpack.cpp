#include <archive.h>
#include <archive_entry.h>
#include <dirent.h>
#include <unistd.h>

#include <climits>
#include <ebb/datasets/download/unpack.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/atomic_file.hpp>
#include <ebb/tensor/io/stored.hpp>

namespace ebb::detail {

namespace fs = std::filesystem;

namespace {

int checked(const std::string& context, archive* handle, int status) {
  if (status >= ARCHIVE_WARN) return status;
  const char* reason = archive_error_string(handle);
  fail(context, reason != nullptr ? reason : "the archive is damaged");
}

/// Puts a member's path below `folder`. Links and devices have no place in a data set.
void place_member(const std::string& context, archive_entry* entry, const fs::path& folder) {
  const char* given = archive_entry_pathname(entry);
  const std::string name = given != nullptr ? given : "";
  const bool is_directory = archive_entry_filetype(entry) == AE_IFDIR;
  check(is_directory || (archive_entry_filetype(entry) == AE_IFREG && archive_entry_hardlink(entry) == nullptr),
        context, "\"", name, "\" is not a regular file");
  check(!name.starts_with('/'), context, "\"", name, "\" would lie outside the folder");
  const std::string path = folder.string() + "/" + name;
  // For a longer one, libarchive would change the working directory.
  check(path.size() < PATH_MAX, context, "a member's name is too long");
  archive_entry_copy_pathname(entry, path.c_str());
  archive_entry_set_perm(entry, is_directory ? 0777 : 0666);
}

void unpack_into(const std::string& context, const fs::path& archive_path, const fs::path& folder, int64_t max_bytes) {
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_disk_new(), archive_write_free);
  archive_read_support_filter_gzip(reader.get());
  archive_read_support_format_tar(reader.get());
  archive_write_disk_set_options(writer.get(), ARCHIVE_EXTRACT_SECURE_NODOTDOT | ARCHIVE_EXTRACT_SECURE_SYMLINKS);
  checked(context, reader.get(), archive_read_open_filename(reader.get(), archive_path.c_str(), 1 << 16));
  archive_entry* entry = nullptr;
  int64_t room = max_bytes;
  while (checked(context, reader.get(), archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF) {
    room -= archive_entry_size(entry);
    check(room >= 0, context, "it unpacks to more than max_bytes, ", max_bytes);
    place_member(context, entry, folder);
    // It reports a member that it refuses or cannot write as a mere warning.
    if (archive_read_extract2(reader.get(), entry, writer.get()) != ARCHIVE_OK) {
      const int code = archive_errno(reader.get());
      const std::string_view path = archive_entry_pathname(entry);
      checked(join({context, ": cannot unpack \"", path.substr(folder.native().size() + 1), "\"",
                    code > 0 && code != EILSEQ ? ": " + std::generic_category().message(code) : ""}),
              reader.get(), ARCHIVE_FAILED);
    }
  }
  checked(context, writer.get(), archive_write_close(writer.get()));
}

/// Else a power cut could leave the finished folder with empty files. One call is far quicker than one for each file.
void flush_to_disk(const std::string& context, const fs::path& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> opened(opendir(folder.c_str()), closedir);
  if (!opened || syncfs(dirfd(opened.get())) != 0) fail(context, std::generic_category().message(errno));
}

}  // namespace

void unpack(const fs::path& archive_path, const fs::path& folder, std::optional<int64_t> max_bytes) {
  const std::string context = file_context("download", archive_path);
  // libarchive's checks go over the whole path.
  const PartialFile partial(context, fs::canonical(folder.parent_path()));
  const fs::path temporary = partial.companion();
  fs::create_directory(temporary);
  unpack_into(context, archive_path, temporary,
              ByteBudget(max_bytes, static_cast<int64_t>(fs::file_size(archive_path))).limit());
  flush_to_disk(context, temporary);
  std::error_code error;
  fs::rename(temporary, folder, error);
  check(fs::is_directory(folder), context, error.message());  // another process may have been first
}

}  // namespace ebb::detail
