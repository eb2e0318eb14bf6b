#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ebb::detail {

/// In the order of their names, without hidden ones and what archivers and file managers add.
std::vector<std::filesystem::directory_entry> entries_of(const std::string& context,
                                                         const std::filesystem::path& folder);

/// The shallowest file or folder of that name, in `folder` or up to two levels below. Letter case, punctuation and
/// a .gz do not count.
std::optional<std::filesystem::path> find_entry(const std::string& context, const std::filesystem::path& folder,
                                                const std::string& name,
                                                std::filesystem::file_type type = std::filesystem::file_type::regular);

struct LabelledFiles {
  std::vector<std::filesystem::path> files;
  std::vector<int64_t> labels;
  std::vector<std::string> classes;
};

/// The files at any depth in each class's subfolder that have one of the lower-case `extensions`.
/// Without `classes`, every subfolder is one.
LabelledFiles list_classes(const std::string& context, const std::filesystem::path& folder,
                           const std::vector<std::string>& extensions, std::vector<std::string> classes);

}  // namespace ebb::detail
