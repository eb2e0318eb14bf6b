#include <curl/curl.h>
#include <openssl/evp.h>

#include <array>
#include <ebb/datasets/download.hpp>
#include <ebb/datasets/download/unpack.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/files.hpp>
#include <memory>
#include <optional>
#include <span>

namespace ebb::datasets {

using namespace detail;
namespace fs = std::filesystem;

namespace {

class Sha256 {
 public:
  Sha256() {
    check(state_ && EVP_DigestInit_ex(state_.get(), EVP_sha256(), nullptr) == 1, "download", "OpenSSL has no SHA-256");
  }

  void add(std::span<const char> bytes) { EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()); }

  bool is(const std::string& expected) {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::array<unsigned char, 32> digest{};
    EVP_DigestFinal_ex(state_.get(), digest.data(), nullptr);
    std::string text;
    for (const unsigned char byte : digest) text += {kDigits[byte / 16], kDigits[byte % 16]};
    return text == ascii_lower(expected);
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> state_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

bool is_whole(const fs::path& path, const RemoteFile& remote) {
  if (!fs::exists(path)) return false;
  InputFile file(file_context("download", path), path);
  if (file.size() != remote.bytes) return false;
  Sha256 checksum;
  std::array<char, 16384> piece;
  for (int64_t left = file.size(); left > 0; left -= std::ssize(piece)) {
    const int64_t count = std::min(left, std::ssize(piece));
    file.read(piece.data(), count);
    checksum.add({piece.data(), static_cast<size_t>(count)});
  }
  return checksum.is(remote.sha256);
}

/// One file on its way to the disk.
class Transfer {
 public:
  Transfer(const RemoteFile& remote, const fs::path& path, const DownloadOptions& options)
      : remote_(remote), options_(options), file_(file_context("download", path), path) {}

  /// Returns what went wrong on the other side, if anything did.
  std::optional<std::string> run(const std::string& url) {
    constexpr long kPatienceSeconds = 30;
    const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
    check(curl != nullptr, "download", "libcurl cannot start");
    std::array<char, CURL_ERROR_SIZE> reason{};
    const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl.get(), option, value); };
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_ERRORBUFFER, reason.data());
    set(CURLOPT_WRITEFUNCTION, &receive);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_MAXREDIRS, 10L);
    for (const CURLoption on : {CURLOPT_FOLLOWLOCATION, CURLOPT_FAILONERROR, CURLOPT_NOSIGNAL, CURLOPT_LOW_SPEED_LIMIT})
      set(on, 1L);
    for (const CURLoption limit : {CURLOPT_CONNECTTIMEOUT, CURLOPT_LOW_SPEED_TIME}) set(limit, kPatienceSeconds);
    const CURLcode status = curl_easy_perform(curl.get());
    if (failure_) std::rethrow_exception(failure_);
    if (received_ > remote_.bytes) return join({"it has more than the expected ", remote_.bytes, " bytes"});
    if (status != CURLE_OK) return reason[0] != 0 ? reason.data() : curl_easy_strerror(status);
    if (received_ < remote_.bytes || !checksum_.is(remote_.sha256)) return "its SHA-256 is not " + remote_.sha256;
    file_.commit();
    return {};
  }

 private:
  static size_t receive(char* bytes, size_t /*one*/, size_t count, void* transfer) {
    Transfer& self = *static_cast<Transfer*>(transfer);
    self.received_ += static_cast<int64_t>(count);
    if (self.received_ > self.remote_.bytes) return 0;
    try {
      self.file_.write(bytes, static_cast<int64_t>(count));
      self.checksum_.add({bytes, count});
      if (self.options_.progress) self.options_.progress(self.remote_.name, self.received_, self.remote_.bytes);
    } catch (...) {
      self.failure_ = std::current_exception();
      return 0;
    }
    return count;
  }

  const RemoteFile& remote_;
  const DownloadOptions& options_;
  AtomicFile file_;
  Sha256 checksum_;
  int64_t received_ = 0;
  std::exception_ptr failure_;
};

fs::path default_cache() {
  for (const auto& [variable, below] : {std::pair("XDG_CACHE_HOME", "ebb"), {"HOME", ".cache/ebb"}}) {
    const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): Ebb sets none
    if (value != nullptr && value[0] == '/') return fs::path(value) / below;
  }
  fail("download", "HOME is not set; name a folder in the option cache");
}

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
  fs::path folder = (options.cache.empty() ? default_cache() : options.cache) / dataset.name;
  std::string url = options.mirror.empty() ? dataset.url : options.mirror;
  if (!url.ends_with('/')) url += '/';
  std::vector<RemoteFile> missing;
  for (const RemoteFile& file : dataset.files) {
    check_name(file.name);
    const std::optional<fs::path> unpacked = unpacked_folder(folder, file.name);
    if (!(unpacked && fs::is_directory(*unpacked)) && !is_whole(folder / file.name, file)) missing.push_back(file);
  }

  fs::create_directories(folder);
  for (auto next = missing.begin(); next != missing.end(); ++next) {
    const std::optional<std::string> problem = Transfer(*next, folder / next->name, options).run(url + next->name);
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
