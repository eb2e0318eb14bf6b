#pragma once

// Files for the readers and writers. Every failure is an Error that starts with the context, "op: path".

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace ebb::detail {

std::string file_context(std::string_view op, const std::filesystem::path& path);

/// The size of a regular file.
int64_t size_of_file(const std::string& context, const std::filesystem::path& path);

/// The whole of a file that has no more than `max_bytes`.
std::string read_whole_file(const std::string& context, const std::filesystem::path& path, int64_t max_bytes);
/// Through an AtomicFile.
void write_whole_file(const std::string& context, const std::filesystem::path& path, std::string_view bytes);

/// With A to Z in lower case, under any locale.
std::string ascii_lower(std::string text);

struct FileCloser {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};

class InputFile {
 public:
  InputFile(std::string context, const std::filesystem::path& path);

  int64_t size() const { return size_; }
  void read(void* destination, int64_t bytes);

 private:
  std::string context_;
  int64_t size_;
  std::unique_ptr<std::FILE, FileCloser> file_;
};

/// A hidden name that nothing else has, for what is to become `path`.
std::filesystem::path partial_name_beside(const std::filesystem::path& path);

/// Writes beside `path`, and takes its place on commit(). Until then, and on any failure, `path` is untouched.
class AtomicFile {
 public:
  AtomicFile(std::string context, const std::filesystem::path& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(const void* source, int64_t bytes);
  /// A library that writes by itself may replace the file of this name. reopen() must follow.
  const std::filesystem::path& partial_path() const { return temporary_; }
  void reopen();
  void commit();

 private:
  std::string context_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  std::unique_ptr<std::FILE, FileCloser> file_;
};

}  // namespace ebb::detail
