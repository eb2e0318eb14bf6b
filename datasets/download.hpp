#pragma once

// Data sets and models from the network. Link ebb::download.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace ebb::datasets {

/// One file of a RemoteDataset, and what it is checked against.
struct RemoteFile {
  /// One that ends in .tar, .tar.gz or .tgz is unpacked beside itself.
  std::string name;
  int64_t bytes;
  /// In hexadecimal.
  std::string sha256;
};

/// What download() fetches. You may describe one of your own.
struct RemoteDataset {
  /// Of its folder in the cache.
  std::string name;
  /// The http or https address that the files' names follow.
  std::string url;
  std::vector<RemoteFile> files;
};

/// "mnist", "fashion_mnist", "kmnist", "cifar10" or "imdb".
RemoteDataset remote_dataset(const std::string& name);

/// For download() and download_model().
struct DownloadOptions {
  /// Defaults to $XDG_CACHE_HOME/ebb, or ~/.cache/ebb.
  std::filesystem::path cache{};
  /// An address to use in place of the dataset's own, or of HF_ENDPOINT.
  std::string mirror{};
  /// Called as a file arrives. What it throws ends the download.
  std::function<void(const std::string& file, int64_t received, int64_t total)> progress{};
  /// Of what an archive unpacks to. By default 4 GiB plus eight times the archive's size.
  std::optional<int64_t> max_bytes{};
  /// How often in a row a transfer may fail without getting further, for a reason that may pass.
  int retries = 4;
};

/// Fetches the files that the cache lacks, and returns their folder: `cifar10(download("cifar10"))`.
/// A file appears there only when it is whole and its checksum is right.
std::filesystem::path download(const RemoteDataset& dataset, const DownloadOptions& options = {});
inline std::filesystem::path download(const std::string& name, const DownloadOptions& options = {}) {
  return download(remote_dataset(name), options);
}

/// Fetches a model such as "HuggingFaceTB/SmolLM2-135M-Instruct" from the Hugging Face Hub, and returns its folder in
/// the cache. Once that is whole, no request is made. It takes the files that ebb::models reads, from the main branch.
/// The variable HF_ENDPOINT names another server, and HF_TOKEN is sent to it as an access token.
std::filesystem::path download_model(const std::string& name, const DownloadOptions& options = {});

}  // namespace ebb::datasets
