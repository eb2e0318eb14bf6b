#include <unistd.h>

#include <algorithm>
#include <ebb/datasets/detail/folders.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/files.hpp>

namespace ebb::detail {

namespace fs = std::filesystem;

namespace {

/// Mirrors and unpacking tools change the case and the punctuation: "Train-Images.idx3-ubyte.gz".
std::string plain_name(const fs::path& file) {
  std::string name = ascii_lower(file.filename().string());
  std::ranges::replace_if(name, [](char letter) { return letter == '.' || letter == '_'; }, '-');
  return name.ends_with("-gz") ? name.substr(0, name.size() - 3) : name;
}

bool is_folder(const fs::directory_entry& entry) {
  std::error_code ignored;
  return entry.is_directory(ignored);
}

void collect(const std::string& context, const fs::path& folder, const std::vector<std::string>& extensions,
             int levels_left, std::vector<fs::path>& files) {
  check(levels_left > 0, context, folder.string(), " lies too deep; does a link lead back to a folder above it?");
  for (const fs::directory_entry& entry : entries_of(context, folder)) {
    if (is_folder(entry)) {
      collect(context, entry, extensions, levels_left - 1, files);
    } else if (std::ranges::count(extensions, ascii_lower(entry.path().extension().string())) > 0) {
      files.push_back(entry);
    }
  }
}

}  // namespace

std::vector<fs::directory_entry> entries_of(const std::string& context, const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const std::string name = entry.path().filename().string();
      if (!name.starts_with('.') && name != "__MACOSX" && name != "lost+found") entries.push_back(entry);
    }
  } catch (const fs::filesystem_error& error) {
    fail(context.ends_with(folder.string()) ? context : join({context, ": ", folder.string()}), error.code().message());
  }
  std::ranges::sort(entries, {},
                    [](const fs::directory_entry& entry) -> const std::string& { return entry.path().native(); });
  return entries;
}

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

LabelledFiles list_classes(const std::string& context, const fs::path& folder,
                           const std::vector<std::string>& extensions, std::vector<std::string> classes) {
  constexpr int kLevels = 16;
  LabelledFiles listed{{}, {}, std::move(classes)};
  const bool finds_classes = listed.classes.empty();
  for (const fs::directory_entry& entry : entries_of(context, folder)) {
    if (!is_folder(entry)) continue;
    const std::string name = entry.path().filename().string();
    if (finds_classes) listed.classes.push_back(name);
    const auto label = std::ranges::find(listed.classes, name) - listed.classes.begin();
    check(label < std::ssize(listed.classes), context, "the subfolder \"", name, "\" is not one of the given classes");
    collect(context, entry, extensions, kLevels, listed.files);
    std::string kinds;
    for (const std::string& extension : extensions) kinds += " " + extension;
    check(!finds_classes || listed.files.size() > listed.labels.size(), context, "the subfolder \"", name,
          "\" has no file that ends in", kinds);
    listed.labels.resize(listed.files.size(), label);
  }
  check(!listed.files.empty(), context, "expected a subfolder with files for each class");
  return listed;
}

}  // namespace ebb::detail
