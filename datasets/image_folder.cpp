#include <ebb/datasets/detail/folders.hpp>
#include <ebb/datasets/image_folder.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/files.hpp>

namespace ebb::datasets {

using namespace detail;

ImageFolder::ImageFolder(const std::filesystem::path& folder, const ImageFolderOptions& options)
    : image_options_(options.image) {
  LabelledFiles listed = list_classes(file_context("ImageFolder", folder), folder,
                                      {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tga", ".pgm", ".ppm",
                                       // These cannot be read, but leaving them out would lose samples unnoticed.
                                       ".webp", ".tif", ".tiff", ".heic", ".avif"},
                                      options.classes);
  classes_ = std::move(listed.classes);
  files_ = std::move(listed.files);
  labels_ = std::move(listed.labels);
}

Sample ImageFolder::get(int64_t index) const {
  check(index >= 0 && index < size(), "ImageFolder", "there is no sample ", index, " among ", size());
  const auto at = static_cast<size_t>(index);
  return {load_image(files_[at], image_options_), tensor(labels_[at])};
}

}  // namespace ebb::datasets
