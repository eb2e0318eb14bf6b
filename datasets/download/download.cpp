#include <ebb/datasets/download.hpp>
#include <ebb/datasets/download/transfer.hpp>
#include <ebb/datasets/download/unpack.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/files.hpp>
#include <optional>
#include <span>

namespace ebb::datasets {

using namespace detail;
namespace fs = std::filesystem;

namespace {

/// Where an archive's content goes.
std::optional<fs::path> unpacked_folder(const fs::path& folder, const std::string& name) {
  for (const std::string_view suffix : {".tar.gz", ".tgz", ".tar"}) {
    if (name.ends_with(suffix)) return folder / name.substr(0, name.size() - suffix.size());
  }
  return {};
}

void check_name(const std::string& name) {
  check(!name.empty() && !name.starts_with('.') && name.find('/') == std::string::npos, "download", "\"", name,
        "\" is not a plain name");
}

}  // namespace

fs::path download(const RemoteDataset& dataset, const DownloadOptions& options) try {
  check_name(dataset.name);
  fs::path folder = cache_of(options) / dataset.name;
  std::string url = options.mirror.empty() ? dataset.url : options.mirror;
  if (!url.ends_with('/')) url += '/';
  std::vector<RemoteFile> missing;
  for (const RemoteFile& file : dataset.files) {
    check_name(file.name);
    check(!file.sha256.empty(), "download", file.name, " has no sha256");
    const std::optional<fs::path> unpacked = unpacked_folder(folder, file.name);
    if (!(unpacked && fs::is_directory(*unpacked)) && !is_whole_copy(folder / file.name, file)) missing.push_back(file);
  }

  fs::create_directories(folder);
  for (auto next = missing.begin(); next != missing.end(); ++next) {
    const std::optional<std::string> problem = fetch({url}, *next, folder / next->name, options);
    if (!problem) continue;
    std::string names;
    for (const RemoteFile& file : std::span(next, missing.end()))
      append_item(names, {file.name, fs::exists(folder / file.name) ? " (the one there is damaged)" : ""});
    fail("download", url, next->name, ": ", *problem, ". To do without the network, put ", names, " from ", url,
         " into ", folder.string());
  }
  for (const RemoteFile& file : dataset.files) {
    const std::optional<fs::path> unpacked = unpacked_folder(folder, file.name);
    if (unpacked && !fs::is_directory(*unpacked)) unpack(folder / file.name, *unpacked, options.max_bytes);
  }
  return folder;
} catch (const fs::filesystem_error& error) {
  fail(file_context("download", error.path1()), error.code().message());
}

}  // namespace ebb::datasets
