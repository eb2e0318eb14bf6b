#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/io/files.hpp>

namespace ebb::detail {

namespace fs = std::filesystem;

namespace {

/// One call takes less time than a fault for each page. It is only a hint.
void map_pages([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_POPULATE_WRITE
  const auto page = static_cast<size_t>(getpagesize());
  if (std::align(page, page, memory, bytes) != nullptr) madvise(memory, bytes / page * page, MADV_POPULATE_WRITE);
#endif
}

}  // namespace

std::string file_context(std::string_view op, const fs::path& path) { return join({op, ": ", path.string()}); }

void check_errno(bool succeeded, const std::string& context) {
  if (!succeeded) fail(context, std::generic_category().message(errno));
}

std::string ascii_lower(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return text;
}

InputFile::InputFile(std::string context, const fs::path& path, std::optional<int64_t> max_bytes)
    : context_(std::move(context)), file_(std::fopen(path.c_str(), "rbe")) {
  struct stat status{};
  check_errno(file_ != nullptr && fstat(fileno(file_.get()), &status) == 0, context_);
  check(!S_ISDIR(status.st_mode), context_, std::generic_category().message(EISDIR));
  if (S_ISFIFO(status.st_mode)) {
    spool(std::max(max_bytes.value_or(0), int64_t{1} << 32));
  } else {
    check(S_ISREG(status.st_mode), context_, "this is neither a file nor a pipe");
    size_ = status.st_size;
  }
}

void InputFile::spool(int64_t max_bytes) {
  const std::string context = context_ + ": copying the pipe to a temporary file";
  FileHandle copy(std::tmpfile());
  check_errno(copy != nullptr, context);
  std::array<char, 16384> piece;
  for (size_t count = piece.size(); count == piece.size(); size_ += static_cast<int64_t>(count)) {
    count = std::fread(piece.data(), 1, piece.size(), file_.get());
    check_errno(std::ferror(file_.get()) == 0 && std::fwrite(piece.data(), 1, count, copy.get()) == count, context);
    check(size_ <= max_bytes, context_, "the pipe gives more than max_bytes, ", max_bytes);
  }
  file_ = std::move(copy);
  check_errno(std::fflush(file_.get()) == 0, context);
  seek(0);
}

void InputFile::seek(int64_t position) { check_errno(fseeko(file_.get(), position, SEEK_SET) == 0, context_); }

void InputFile::read(void* destination, int64_t bytes) {
  const size_t got = std::fread(destination, 1, static_cast<size_t>(bytes), file_.get());
  check_errno(std::ferror(file_.get()) == 0, context_);
  check(got == static_cast<size_t>(bytes), context_, "the file is truncated");
}

void InputFile::read_at(int64_t position, void* destination, int64_t bytes) const {
  constexpr int64_t kLeastShare = int64_t{96} << 10;
  parallel_for(bytes, threads_for(bytes, bytes / kLeastShare), [&](Range share, int) {
    map_pages(static_cast<char*>(destination) + share.begin, static_cast<size_t>(share.size()));
    while (share.size() > 0) {
      const ssize_t count = pread(fileno(file_.get()), static_cast<char*>(destination) + share.begin,
                                  static_cast<size_t>(share.size()), position + share.begin);
      check_errno(count >= 0 || errno == EINTR, context_);
      check(count != 0, context_, "the file is truncated");
      share.begin += std::max<int64_t>(count, 0);
    }
  });
}

std::string InputFile::read_all() {
  std::string bytes(static_cast<size_t>(size_), '\0');
  seek(0);
  read(bytes.data(), size_);
  return bytes;
}

std::string InputFile::start() const {
  std::array<char, 64> bytes{};
  const ssize_t count = pread(fileno(file_.get()), bytes.data(), bytes.size(), 0);
  check_errno(count >= 0, context_);
  return {bytes.data(), static_cast<size_t>(count)};
}

int InputFile::lend() const {
  check_errno(lseek(fileno(file_.get()), 0, SEEK_SET) == 0, context_);
  const int descriptor = fcntl(fileno(file_.get()), F_DUPFD_CLOEXEC, 0);
  check_errno(descriptor >= 0, context_);
  return descriptor;
}

std::vector<fs::directory_entry> entries_of(const std::string& context, const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const std::string name = entry.path().filename().string();
      if (!name.starts_with('.') && name != "__MACOSX" && name != "lost+found") entries.push_back(entry);
    }
  } catch (const fs::filesystem_error& error) {
    fail(context.ends_with(folder.string()) ? context : join({context, ": ", folder.string()}), error.code().message());
  }
  std::ranges::sort(entries, {},
                    [](const fs::directory_entry& entry) -> const std::string& { return entry.path().native(); });
  return entries;
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_folder(const fs::directory_entry& entry) {
  std::error_code ignored;
  return entry.is_directory(ignored);
}

}  // namespace ebb::detail
