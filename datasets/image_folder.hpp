#pragma once

#include <ebb/datasets/dataset.hpp>
#include <ebb/datasets/image.hpp>

namespace ebb::datasets {

/// For ImageFolder.
struct ImageFolderOptions {
  LoadImageOptions image{.channels = 3};
  /// The labels' order, for a second folder to match the first. By default the subfolders' names, sorted.
  std::vector<std::string> classes{};
  /// Leaves out the files that cannot be read, and lists them in skipped(). By default they are an error.
  bool skip_unreadable = false;
  /// False saves decoding every picture at the start. A bad file is then an error only when its turn comes.
  bool check = true;
};

/// A file that an ImageFolder has left out.
struct SkippedFile {
  std::filesystem::path path;
  std::string reason;
};

/// Pictures with a subfolder for each class. A sample is read from its file when it is asked for.
class ImageFolder {
 public:
  /// Decodes every picture once, and names all that cannot be read in one error.
  explicit ImageFolder(const std::filesystem::path& folder, const ImageFolderOptions& options = {});

  int64_t size() const { return std::ssize(files_); }
  /// The picture, and its label as an i64 without dimensions.
  Sample get(int64_t index) const;

  /// The name of each label, and each sample's file and label.
  const std::vector<std::string>& classes() const { return classes_; }
  const std::vector<std::filesystem::path>& files() const { return files_; }
  const std::vector<int64_t>& labels() const { return labels_; }
  const std::vector<SkippedFile>& skipped() const { return skipped_; }

 private:
  void add_classes(const std::string& context, const std::filesystem::path& folder);
  void leave_out_unreadable();

  LoadImageOptions image_options_;
  std::vector<std::string> classes_;
  std::vector<std::filesystem::path> files_;
  std::vector<int64_t> labels_;
  std::vector<SkippedFile> skipped_;
};

}  // namespace ebb::datasets
