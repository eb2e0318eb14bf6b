#pragma once

// Reading files. Every failure is an Error that starts with the context, "op: path".

#include <cstdint>
#include <cstdio>
#include <ebb/tensor/error.hpp>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ebb::detail {

std::string file_context(std::string_view op, const std::filesystem::path& path);

/// Throws the system's reason for the last failure.
void check_errno(bool succeeded, const std::string& context);

/// Calls `read`. Running out of memory in it becomes an Error too, since a file decides how much it takes.
template <class Read>
auto reading(const std::string& context, const Read& read) {
  const OutOfMemoryError error(context + ": there is not enough memory to read it");  // made while there is room
  try {
    return read();
  } catch (const std::bad_alloc&) {
    throw OutOfMemoryError(error);
  }
}

/// With A to Z in lower case, under any locale.
std::string ascii_lower(std::string text);

struct FileCloser {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using FileHandle = std::unique_ptr<std::FILE, FileCloser>;

/// A file of a known size, in which one can seek. A pipe is copied to a temporary file for that.
class InputFile {
 public:
  /// A pipe may give 4 GiB, or `max_bytes` if that is more.
  InputFile(std::string context, const std::filesystem::path& path, std::optional<int64_t> max_bytes = {});

  const std::string& context() const { return context_; }
  int64_t size() const { return size_; }
  void seek(int64_t position);
  void read(void* destination, int64_t bytes);
  /// On several threads, since filling fresh memory takes longer than reading a cached file. The position stays.
  void read_at(int64_t position, void* destination, int64_t bytes) const;
  std::string read_all();
  /// The first few bytes, for describe_file(). The position stays.
  std::string start() const;
  /// A new descriptor at the file's start, for a library that reads by itself and closes it.
  int lend() const;

 private:
  void spool(int64_t max_bytes);

  std::string context_;
  FileHandle file_;
  int64_t size_ = 0;
};

/// In the order of their names, without hidden ones and what archivers and file managers add.
std::vector<std::filesystem::directory_entry> entries_of(const std::string& context,
                                                         const std::filesystem::path& folder);
bool is_folder(const std::filesystem::path& path);
bool is_folder(const std::filesystem::directory_entry& entry);

}  // namespace ebb::detail
