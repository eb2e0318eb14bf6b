#pragma once

// Writing files whole or not at all.

#include <ebb/tensor/io/files.hpp>

namespace ebb::detail {

/// A hidden file for work in progress. It is locked while its process lives, so the next one that is made in the folder
/// can tell what a killed process left behind, and clears that away.
class PartialFile {
 public:
  PartialFile(const std::string& context, const std::filesystem::path& folder);
  ~PartialFile();
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;

  std::FILE* file() const { return file_.get(); }
  const std::filesystem::path& path() const { return path_; }
  /// A free name for a file or a folder that a library makes by itself. It is cleared away like this file, and so is
  /// any longer name that starts with it.
  std::filesystem::path companion() const { return path_.string() + ".content"; }

 private:
  std::filesystem::path path_;
  FileHandle file_;
};

/// Writes beside `path`, and takes its place on commit(). Until then, and on any failure, `path` is untouched.
class AtomicFile {
 public:
  AtomicFile(std::string context, const std::filesystem::path& path);

  void write(const void* source, int64_t bytes);
  void commit() { put_in_place(partial_.file(), partial_.path()); }

  /// For a library that writes by itself: the name to give it, and the commit() for that file.
  std::filesystem::path companion() const { return partial_.companion(); }
  void commit_companion();

 private:
  void take_permissions(const std::filesystem::path& path) const;
  void put_in_place(std::FILE* file, const std::filesystem::path& path);

  std::string context_;
  std::filesystem::path target_;
  PartialFile partial_;
};

/// Through an AtomicFile.
void write_whole_file(const std::string& context, const std::filesystem::path& path, std::string_view bytes);

}  // namespace ebb::detail
