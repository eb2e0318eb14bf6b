#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ebb::detail::opencl {

using Binary = std::vector<unsigned char>;

/// The compiled program for one `key`, in the folder that all processes of a user share. The cache only saves time, so
/// a file that cannot be read or written is no error.
class CachedBinary {
 public:
  explicit CachedBinary(std::string key);

  /// Empty keeps nothing.
  static void set_folder(const std::filesystem::path& folder);

  bool is_kept() const { return !path_.empty(); }
  /// Nothing if the file is missing or damaged.
  std::optional<Binary> load() const;
  void save(const Binary& binary) const;

 private:
  /// What comes before the binary in the file.
  std::string header_for(std::string_view binary) const;

  std::string key_;
  std::filesystem::path path_;
};

}  // namespace ebb::detail::opencl
