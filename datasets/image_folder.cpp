#include <algorithm>
#include <ebb/datasets/detail/image_checks.hpp>
#include <ebb/datasets/detail/unicode.hpp>
#include <ebb/datasets/image_folder.hpp>
#include <ebb/datasets/pictures/picture.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/io/files.hpp>
#include <map>

namespace ebb::datasets {

using namespace detail;
namespace fs = std::filesystem;

namespace {

constexpr auto kExtensions =
    std::to_array<std::string_view>({".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".gif", ".bmp",
                                     ".tga", ".pbm", ".pgm", ".ppm", ".pnm",
                                     // These cannot be read, but passing over them would lose samples unnoticed.
                                     ".heic", ".heif", ".avif", ".jxl", ".jp2"});

void collect(const std::string& context, const fs::path& folder, int levels_left, std::vector<fs::path>& files) {
  check(levels_left > 0, context, folder.string(), " lies too deep; does a link lead back to a folder above it?");
  for (const fs::directory_entry& entry : entries_of(context, folder)) {
    if (is_folder(entry)) {
      collect(context, entry, levels_left - 1, files);
    } else if (std::ranges::count(kExtensions, ascii_lower(entry.path().extension().string())) > 0) {
      files.push_back(entry);
    }
  }
}

}  // namespace

ImageFolder::ImageFolder(const fs::path& folder, const ImageFolderOptions& options)
    : image_options_(options.image), classes_(options.classes) {
  refuse_while_frozen("ImageFolder");
  const std::string context = file_context("ImageFolder", folder);
  check_image_options(context, image_options_);
  check(options.check || !options.skip_unreadable, context, "skip_unreadable needs the option check");
  add_classes(context, folder);
  if (options.check) leave_out_unreadable();

  std::string list;
  for (const auto& [path, reason] : skipped_) list += join({"\n  ", path.string(), ": ", reason});
  check(skipped_.empty() || options.skip_unreadable, context, skipped_.size(), " of ", files_.size() + skipped_.size(),
        " pictures cannot be read; remove them, or set the option skip_unreadable:", list);
  for (size_t label = 0; label < classes_.size() && options.classes.empty(); ++label) {
    check(std::ranges::binary_search(labels_, static_cast<int64_t>(label)), context, "the subfolder \"",
          classes_[label], "\" has no file that is a picture");
  }
  check(!files_.empty(), context, "expected a subfolder with pictures for each class");
}

// macOS spells an accented name with other code points than the systems that a class's name may come from.
void ImageFolder::add_classes(const std::string& context, const fs::path& folder) {
  constexpr int kLevels = 16;
  std::map<std::string, int64_t> given;
  for (const std::string& name : classes_) given.emplace(composed(name), &name - classes_.data());
  for (const fs::directory_entry& entry : entries_of(context, folder)) {
    if (!is_folder(entry)) continue;
    const std::string name = entry.path().filename().string();
    check(given.empty() || given.contains(composed(name)), context, "the subfolder \"", name,
          "\" is not one of the given classes");
    if (given.empty()) classes_.push_back(name);
    collect(context, entry, kLevels, files_);
    labels_.resize(files_.size(), given.empty() ? std::ssize(classes_) - 1 : given.at(composed(name)));
  }
}

void ImageFolder::leave_out_unreadable() {
  std::vector<std::string> problems(files_.size());
  const std::string context = "-";
  balanced_for(size(), static_cast<int>(std::min<int64_t>(size(), get_num_threads())), 1, [&](Range range, int) {
    for (auto i = static_cast<size_t>(range.begin); i < static_cast<size_t>(range.end); ++i) {
      try {
        read_picture(context, files_[i], image_options_.max_pixels);
      } catch (const OutOfMemoryError&) {
        throw;  // which is no fault of the file
      } catch (const Error& error) {
        problems[i] = std::string_view(error.what()).substr(context.size() + 2);
      }
    }
  });
  size_t kept = 0;
  for (size_t i = 0; i < files_.size(); ++i) {
    if (problems[i].empty()) {
      std::swap(files_[kept], files_[i]);
      labels_[kept++] = labels_[i];
    } else {
      skipped_.push_back({files_[i], problems[i]});
    }
  }
  files_.resize(kept);
  labels_.resize(kept);
}

Sample ImageFolder::get(int64_t index) const {
  check(index >= 0 && index < size(), "ImageFolder", "there is no sample ", index, " among ", size());
  const auto at = static_cast<size_t>(index);
  return {load_image(files_[at], image_options_), tensor(labels_[at])};
}

}  // namespace ebb::datasets
