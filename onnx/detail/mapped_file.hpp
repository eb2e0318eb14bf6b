#pragma once

#include <filesystem>
#include <string_view>

namespace ebb::detail::onnx {

/// A file's bytes, which take memory only where they are read.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view bytes() const { return bytes_; }
  /// Gives back the memory of a part that has been read. It can still be read again.
  void release(std::string_view part) const;

 private:
  std::string_view bytes_;
};

}  // namespace ebb::detail::onnx
