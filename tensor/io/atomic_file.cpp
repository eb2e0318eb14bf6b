#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <ebb/tensor/atomic_write.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/atomic_file.hpp>
#include <map>
#include <random>

namespace ebb::detail {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view kPrefix = ".ebb-";
constexpr std::string_view kSuffix = ".partial";

/// The name of the PartialFile that `name` is or belongs to.
std::optional<std::string> owner_of(const std::string& name) {
  const size_t end = name.find_first_not_of("0123456789", kPrefix.size());
  if (!name.starts_with(kPrefix) || end == std::string::npos || name.compare(end, kSuffix.size(), kSuffix) != 0)
    return {};
  return name.substr(0, end + kSuffix.size());
}

void remove_if_abandoned(const fs::path& entry, const fs::path& owner) {
  // A network file system locks only what is open for writing.
  const int descriptor = open(owner.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  std::error_code ignored;
  if (descriptor < 0 ? errno == ENOENT : flock(descriptor, LOCK_EX | LOCK_NB) == 0) fs::remove_all(entry, ignored);
  if (descriptor >= 0) close(descriptor);
}

/// A large folder is looked through only now and then, or filling it would take quadratic time.
void clear_leftovers(const fs::path& folder) {
  constexpr int64_t kEntriesPerSave = 200;
  thread_local std::map<fs::path, int64_t> saves_to_skip;
  if (const auto found = saves_to_skip.find(folder); found != saves_to_skip.end()) {
    if (--found->second == 0) saves_to_skip.erase(found);
    return;
  }
  int64_t entries = 0;
  std::error_code error;
  for (fs::directory_iterator next(folder, error); next != fs::directory_iterator(); next.increment(error)) {
    ++entries;
    if (const auto owner = owner_of(next->path().filename().string())) remove_if_abandoned(*next, folder / *owner);
  }
  if (entries >= kEntriesPerSave) saves_to_skip[folder] = entries / kEntriesPerSave;
}

fs::path target_of(const std::string& context, const fs::path& path) {
  std::error_code error;
  fs::path target = fs::weakly_canonical(fs::path(".") / path, error);  // a link's target is replaced, not the link
  check(!error, context, error.message());
  const fs::file_status existing = fs::status(target, error);
  check(target.has_filename() && (!fs::exists(existing) || fs::is_regular_file(existing)), context,
        "this is not the name of a regular file");
  return target;
}

}  // namespace

PartialFile::PartialFile(const std::string& context, const fs::path& folder) {
  clear_leftovers(folder);
  // Until it has its lock, another process may take the new file for a leftover.
  while (!file_ || access(path_.c_str(), F_OK) != 0) {
    path_ = folder / join({kPrefix, std::random_device()(), kSuffix});
    file_.reset(std::fopen(path_.c_str(), "wbxe"));
    check_errno(file_ != nullptr, context);
    flock(fileno(file_.get()), LOCK_EX);  // where there are no locks, nothing is cleared either
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape)
PartialFile::~PartialFile() {
  std::error_code ignored;
  fs::remove_all(companion(), ignored);
  fs::remove(path_, ignored);
}

AtomicFile::AtomicFile(std::string context, const fs::path& path)
    : context_(std::move(context)), target_(target_of(context_, path)), partial_(context_, target_.parent_path()) {
  take_permissions(partial_.path());
}

void AtomicFile::take_permissions(const fs::path& path) const {
  std::error_code ignored;  // not every file system has permissions
  const fs::file_status existing = fs::status(target_, ignored);
  if (fs::exists(existing)) fs::permissions(path, existing.permissions(), ignored);
}

void AtomicFile::write(const void* source, int64_t bytes) {
  const auto count = static_cast<size_t>(bytes);
  check_errno(count == 0 || std::fwrite(source, 1, count, partial_.file()) == count, context_);
}

void AtomicFile::commit_companion() {
  const FileHandle file(std::fopen(companion().c_str(), "rbe"));
  check_errno(file != nullptr, context_);
  take_permissions(companion());
  put_in_place(file.get(), companion());
}

void AtomicFile::put_in_place(std::FILE* file, const fs::path& path) {
  check_errno(std::ferror(file) == 0 && std::fflush(file) == 0 && fsync(fileno(file)) == 0 &&
                  std::rename(path.c_str(), target_.c_str()) == 0,
              context_);
  flock(fileno(file), LOCK_UN);  // libhdf5 would not open a locked file
  // So that the new name survives a power cut. Not every file system can do that, and the file is whole either way.
  if (const int folder = open(target_.parent_path().c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

void write_whole_file(const std::string& context, const fs::path& path, std::string_view bytes) {
  AtomicFile file(context, path);
  file.write(bytes.data(), std::ssize(bytes));
  file.commit();
}

}  // namespace ebb::detail

void ebb::write_atomically(const std::filesystem::path& path, const std::function<void(const ByteSink&)>& fill) {
  detail::AtomicFile file(path.string(), path);
  fill([&](std::string_view bytes) { file.write(bytes.data(), std::ssize(bytes)); });
  file.commit();
}
