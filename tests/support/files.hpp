#pragma once

#include <sys/resource.h>

#include <ebb/tensor/tensor.hpp>
#include <filesystem>
#include <map>
#include <string>

namespace ebb::test {

/// A new folder that is removed at the end of the scope.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  /// Creates the file and the folders above it.
  std::filesystem::path write(const std::string& name, const std::string& bytes) const;

 private:
  std::filesystem::path path_;
};

/// For its scope, no file can grow past `bytes`, as on a full disk.
class FullDisk {
 public:
  explicit FullDisk(uint64_t bytes);
  ~FullDisk();
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;

 private:
  rlimit previous_{};
};

/// How many files and folders lie within `folder`, at any depth.
int64_t count_entries(const std::filesystem::path& folder);

std::string read_file(const std::filesystem::path& path);

/// A file of tests/fixtures, which generate.py there has written with PyTorch.
/// On another machine than the one that built the tests, the variable EBB_FIXTURES names that folder.
const std::map<std::string, Tensor>& fixture(const std::string& name);
/// Its tensors whose names start with `prefix`, without that.
std::map<std::string, Tensor> fixture_part(const std::string& name, const std::string& prefix);

std::filesystem::path fixture_path(const std::string& name);

/// The bytes of an IDX file. `elements` are big-endian already.
std::string idx_file(char type, const Shape& shape, const std::string& elements);

}  // namespace ebb::test
