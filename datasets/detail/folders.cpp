#include <unistd.h>

#include <algorithm>
#include <ebb/datasets/detail/folders.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/files.hpp>

namespace ebb::detail {

namespace fs = std::filesystem;

namespace {

/// Mirrors and unpacking tools change the case and the punctuation: "Train-Images.idx3-ubyte.gz".
std::string plain_name(const fs::path& file) {
  std::string name = ascii_lower(file.filename().string());
  std::ranges::replace_if(name, [](char letter) { return letter == '.' || letter == '_'; }, '-');
  return name.ends_with("-gz") ? name.substr(0, name.size() - 3) : name;
}

}  // namespace

std::optional<fs::path> find_entry(const std::string& context, const fs::path& folder, const std::string& name,
                                   fs::file_type type) {
  constexpr int kLevels = 3;
  std::vector<fs::path> folders{folder};
  std::optional<fs::path> found;
  for (int level = 0; level < kLevels && !found; ++level) {
    std::vector<fs::path> deeper;
    for (const fs::path& current : folders) {
      for (const fs::directory_entry& entry : entries_of(context, current)) {
        if (is_folder(entry) && access(entry.path().c_str(), R_OK | X_OK) == 0) deeper.push_back(entry);
        // Some tools unpack a file into a folder of the same name.
        if (plain_name(entry) != plain_name(name) || is_folder(entry) != (type == fs::file_type::directory)) continue;
        if (!found) found = entry;  // the unpacked one comes before its .gz
        check(found->parent_path() == entry.path().parent_path(), context, "both ", found->parent_path().string(),
              " and ", current.string(), " have a ", name, "; name one of them");
      }
    }
    folders = std::move(deeper);
  }
  return found;
}

}  // namespace ebb::detail
