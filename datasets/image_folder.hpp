#pragma once

#include <ebb/datasets/dataset.hpp>
#include <ebb/datasets/image.hpp>

namespace ebb::datasets {

/// For ImageFolder.
struct ImageFolderOptions {
  LoadImageOptions image{.channels = 3};
  /// The labels' order, for a second folder to match the first. By default the subfolders' names, sorted.
  std::vector<std::string> classes{};
};

/// Pictures with a subfolder for each class. A sample is read from its file when it is asked for.
class ImageFolder {
 public:
  explicit ImageFolder(const std::filesystem::path& folder, const ImageFolderOptions& options = {});

  int64_t size() const { return std::ssize(files_); }
  /// The picture, and its label as an i64 without dimensions.
  Sample get(int64_t index) const;

  /// The name of each label, and each sample's file and label.
  const std::vector<std::string>& classes() const { return classes_; }
  const std::vector<std::filesystem::path>& files() const { return files_; }
  const std::vector<int64_t>& labels() const { return labels_; }

 private:
  LoadImageOptions image_options_;
  std::vector<std::string> classes_;
  std::vector<std::filesystem::path> files_;
  std::vector<int64_t> labels_;
};

}  // namespace ebb::datasets
