#include <curl/curl.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ebb/datasets/download/transfer.hpp>
#include <ebb/tensor/core/cache_folder.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/files.hpp>
#include <span>
#include <thread>

namespace ebb::detail {

using datasets::DownloadOptions;
using datasets::RemoteFile;
namespace fs = std::filesystem;

namespace {

constexpr long kPatienceSeconds = 30;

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

/// The start of a file, under a hidden name at which a later run finds it. One process at a time has it.
class Beginning {
 public:
  explicit Beginning(const fs::path& target)
      : context_(file_context("download", target)),
        path_(target.parent_path() / ("." + target.filename().string() + ".download")) {
    struct stat own{};
    struct stat named{};
    // The process that had the lock may have renamed or removed the file.
    while (!file_ || stat(path_.c_str(), &named) != 0 || named.st_ino != own.st_ino) {
      file_.reset(std::fopen(path_.c_str(), "abe"));
      check_errno(file_ != nullptr, context_);
      flock(fileno(file_.get()), LOCK_EX);
      check_errno(fstat(fileno(file_.get()), &own) == 0, context_);
    }
    size_ = own.st_size;
  }
  ~Beginning() {
    if (!is_kept_) unlink(path_.c_str());
  }
  Beginning(const Beginning&) = delete;
  Beginning& operator=(const Beginning&) = delete;

  const fs::path& path() const { return path_; }
  int64_t size() const { return size_; }

  void append(std::span<const char> bytes) {
    check_errno(
        std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size() && std::fflush(file_.get()) == 0,
        context_);
    size_ += std::ssize(bytes);
  }
  void clear() {
    check_errno(ftruncate(fileno(file_.get()), 0) == 0, context_);
    size_ = 0;
  }
  void keep() { is_kept_ = size_ > 0; }
  void become(const fs::path& target) {
    check_errno(fsync(fileno(file_.get())) == 0 && std::rename(path_.c_str(), target.c_str()) == 0, context_);
    is_kept_ = true;
  }

 private:
  std::string context_;
  fs::path path_;
  FileHandle file_;
  int64_t size_ = 0;
  bool is_kept_ = false;
};

/// How one request ended.
struct Outcome {
  enum class Kind : uint8_t { done, passing, cannot_resume, lasting };

  Kind kind;
  std::string reason{};
  std::chrono::milliseconds retry_after{};
};

Outcome::Kind kind_of(CURLcode status, long http_status) {
  constexpr std::array kPassingStatuses{408L, 429L, 500L, 502L, 503L, 504L};
  constexpr std::array kPassingErrors{CURLE_COULDNT_RESOLVE_HOST, CURLE_COULDNT_CONNECT, CURLE_OPERATION_TIMEDOUT,
                                      CURLE_SSL_CONNECT_ERROR,    CURLE_GOT_NOTHING,     CURLE_PARTIAL_FILE,
                                      CURLE_SEND_ERROR,           CURLE_RECV_ERROR,      CURLE_HTTP2,
                                      CURLE_HTTP2_STREAM};
  if (status == CURLE_RANGE_ERROR || http_status == 416) return Outcome::Kind::cannot_resume;
  if (status == CURLE_OK) return Outcome::Kind::done;
  const bool may_pass =
      std::ranges::count(kPassingStatuses, http_status) + std::ranges::count(kPassingErrors, status) > 0;
  return may_pass ? Outcome::Kind::passing : Outcome::Kind::lasting;
}

/// The requests for one file.
class Connection {
 public:
  using Receive = size_t (*)(char* bytes, size_t one, size_t count, void* receiver);

  Connection(const Source& source, const std::string& name, Receive receive, void* receiver) {
    check(curl_ != nullptr, "download", "libcurl cannot start");
    std::string address;
    for (const char letter : source.url) address += letter == ' ' ? "%20" : std::string(1, letter);
    for (const fs::path& part : fs::path(name)) {
      const std::unique_ptr<char, void (*)(void*)> escaped(curl_easy_escape(curl_.get(), part.c_str(), 0), curl_free);
      address.append(address.ends_with('/') ? "" : "/").append(escaped ? escaped.get() : "");
    }
    set(CURLOPT_URL, address.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_ERRORBUFFER, reason_.data());
    set(CURLOPT_WRITEFUNCTION, receive);
    set(CURLOPT_WRITEDATA, receiver);
    set(CURLOPT_MAXREDIRS, 10L);
    for (const CURLoption on : {CURLOPT_FOLLOWLOCATION, CURLOPT_FAILONERROR, CURLOPT_NOSIGNAL, CURLOPT_LOW_SPEED_LIMIT})
      set(on, 1L);
    for (const CURLoption limit : {CURLOPT_CONNECTTIMEOUT, CURLOPT_LOW_SPEED_TIME}) set(limit, kPatienceSeconds);
    if (source.token.empty()) return;
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, source.token.c_str());
  }

  CURLcode get_from(int64_t start) {
    set(CURLOPT_RESUME_FROM_LARGE, curl_off_t{start});
    return curl_easy_perform(curl_.get());
  }

  // Of the latest request.

  long http_status() const { return info<long>(CURLINFO_RESPONSE_CODE); }
  /// Negative if the server has not declared it.
  int64_t length() const { return info<curl_off_t>(CURLINFO_CONTENT_LENGTH_DOWNLOAD_T); }
  /// Of the first answer, before any redirection.
  std::string header(const char* name) const {
    curl_header* found = nullptr;
    return curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, 0, &found) == CURLHE_OK ? found->value : "";
  }
  Outcome outcome_of(CURLcode status) const {
    return {kind_of(status, http_status()), reason_[0] != 0 ? reason_.data() : curl_easy_strerror(status),
            std::chrono::seconds(std::min<curl_off_t>(info<curl_off_t>(CURLINFO_RETRY_AFTER), kPatienceSeconds))};
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  template <class Value>
  Value info(CURLINFO which) const {
    Value value = 0;
    curl_easy_getinfo(curl_.get(), which, &value);
    return value;
  }

  std::array<char, CURL_ERROR_SIZE> reason_{};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

/// Waits, unless it is no use to try again.
bool should_retry(const Outcome& outcome, int failures, const DownloadOptions& options) {
  using namespace std::chrono_literals;
  if (outcome.kind != Outcome::Kind::passing || failures >= options.retries) return false;
  std::this_thread::sleep_for(std::max(250ms * (1 << std::min(failures, 6)), outcome.retry_after));
  return true;
}

/// One file on its way to the disk.
class Transfer {
 public:
  Transfer(const Source& source, const RemoteFile& remote, Beginning& file, const DownloadOptions& options)
      : remote_(remote), options_(options), file_(file), connection_(source, remote.name, receive, this) {}

  /// Requests the rest of the file, until all is there or no retry is left.
  Outcome run() {
    int64_t furthest = file_.size();
    for (int failures = 0;; ++failures) {
      Outcome outcome = request();
      if (outcome.kind == Outcome::Kind::cannot_resume) {
        file_.clear();
        outcome = request();
      }
      if (file_.size() > furthest) failures = 0;
      furthest = std::max(furthest, file_.size());
      if (!should_retry(outcome, failures, options_)) return outcome;
    }
  }

 private:
  Outcome request() {
    if (file_.size() >= remote_.bytes) return {Outcome::Kind::done};
    const CURLcode status = connection_.get_from(file_.size());
    if (failure_) std::rethrow_exception(failure_);
    if (is_too_long_)
      return {Outcome::Kind::lasting, join({"it has more than the expected ", remote_.bytes, " bytes"})};
    // Without a declared length, libcurl takes a cut for the end.
    if (status == CURLE_OK && connection_.http_status() != 416 && connection_.length() < 0 &&
        file_.size() < remote_.bytes)
      return {Outcome::Kind::passing, join({"it ends after ", file_.size(), " of ", remote_.bytes, " bytes"})};
    return connection_.outcome_of(status);
  }

  static size_t receive(char* bytes, size_t /*one*/, size_t count, void* transfer) {
    Transfer& self = *static_cast<Transfer*>(transfer);
    self.is_too_long_ = self.file_.size() + static_cast<int64_t>(count) > self.remote_.bytes;
    if (self.is_too_long_) return 0;
    try {
      self.file_.append({bytes, count});
      if (self.options_.progress) self.options_.progress(self.remote_.name, self.file_.size(), self.remote_.bytes);
    } catch (...) {
      self.failure_ = std::current_exception();
      return 0;
    }
    return count;
  }

  const RemoteFile& remote_;
  const DownloadOptions& options_;
  Beginning& file_;
  Connection connection_;
  bool is_too_long_ = false;
  std::exception_ptr failure_;
};

}  // namespace

fs::path cache_of(const DownloadOptions& options) {
  fs::path folder = options.cache.empty() ? user_cache_folder() : options.cache;
  check(!folder.empty(), "download", "HOME is not set; name a folder in the option cache");
  return folder;
}

bool is_whole_copy(const fs::path& path, const RemoteFile& remote) {
  if (!fs::exists(path)) return false;
  InputFile file(file_context("download", path), path);
  if (file.size() != remote.bytes) return false;
  if (remote.sha256.empty()) return true;
  Sha256 checksum;
  std::array<char, 16384> piece;
  for (int64_t left = file.size(); left > 0; left -= std::ssize(piece)) {
    const int64_t count = std::min(left, std::ssize(piece));
    file.read(piece.data(), count);
    checksum.add({piece.data(), static_cast<size_t>(count)});
  }
  return checksum.is(remote.sha256);
}

std::optional<std::string> fetch(const Source& source, const RemoteFile& remote, const fs::path& path,
                                 const DownloadOptions& options) {
  Beginning file(path);
  if (is_whole_copy(path, remote)) return {};  // another process was first
  // What an earlier run left may be of another file, which only a checksum can tell.
  if (remote.sha256.empty()) file.clear();
  for (bool is_fresh = file.size() == 0;; is_fresh = true) {
    const Outcome outcome = Transfer(source, remote, file, options).run();
    if (outcome.kind == Outcome::Kind::passing) file.keep();
    if (outcome.kind != Outcome::Kind::done) return outcome.reason;
    if (is_whole_copy(file.path(), remote)) break;
    if (is_fresh) return remote.sha256.empty() ? "its size has changed" : "its SHA-256 is not " + remote.sha256;
    file.clear();
  }
  file.become(path);
  return {};
}

Description describe(const Source& source, const std::string& name, const DownloadOptions& options) {
  constexpr size_t kSha256Digits = 64;
  // A GET that ends at its first byte, since the addresses that a server redirects to may be signed for that alone.
  Connection connection(source, name, [](char*, size_t, size_t, void*) { return size_t{0}; }, nullptr);
  for (int failures = 0;; ++failures) {
    const CURLcode status = connection.get_from(0);
    if (connection.http_status() == 404) return {};
    if (status == CURLE_OK || status == CURLE_WRITE_ERROR) break;
    if (const Outcome outcome = connection.outcome_of(status); !should_retry(outcome, failures, options))
      return {.problem = outcome.reason};
  }
  if (connection.length() < 0) return {.problem = "the server does not tell its size"};
  std::string tag = connection.header("X-Linked-Etag");
  if (tag.empty()) tag = connection.header("ETag");
  std::erase(tag, '"');
  return {RemoteFile{name, connection.length(), tag.size() == kSha256Digits ? tag : ""}};
}

}  // namespace ebb::detail
