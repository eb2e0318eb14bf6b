#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/files.hpp>
#include <random>

namespace ebb::detail {

namespace fs = std::filesystem;

namespace {

void check_errno(bool succeeded, const std::string& context) {
  if (!succeeded) fail(context, std::generic_category().message(errno));
}

void check_code(const std::error_code& error, const std::string& context) {
  if (error) fail(context, error.message());
}

}  // namespace

std::string file_context(std::string_view op, const fs::path& path) { return join({op, ": ", path.string()}); }

int64_t size_of_file(const std::string& context, const fs::path& path) {
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
  check_code(error, context);
  return size;
}

std::string read_whole_file(const std::string& context, const fs::path& path, int64_t max_bytes) {
  InputFile file(context, path);
  check(file.size() <= max_bytes, context, "the file has ", file.size(), " bytes, and max_bytes is ", max_bytes);
  std::string bytes(static_cast<size_t>(file.size()), '\0');
  file.read(bytes.data(), file.size());
  return bytes;
}

void write_whole_file(const std::string& context, const fs::path& path, std::string_view bytes) {
  AtomicFile file(context, path);
  file.write(bytes.data(), std::ssize(bytes));
  file.commit();
}

std::string ascii_lower(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return text;
}

InputFile::InputFile(std::string context, const fs::path& path)
    : context_(std::move(context)), size_(size_of_file(context_, path)), file_(std::fopen(path.c_str(), "rbe")) {
  check_errno(file_ != nullptr, context_);
}

void InputFile::read(void* destination, int64_t bytes) {
  const size_t got = std::fread(destination, 1, static_cast<size_t>(bytes), file_.get());
  check_errno(std::ferror(file_.get()) == 0, context_);
  check(got == static_cast<size_t>(bytes), context_, "the file is truncated");
}

fs::path partial_name_beside(const fs::path& path) {
  return path.parent_path() / (".ebb-" + std::to_string(std::random_device()()) + ".partial");
}

AtomicFile::AtomicFile(std::string context, const fs::path& path) : context_(std::move(context)) {
  std::error_code error;
  target_ = fs::weakly_canonical(fs::path(".") / path, error);  // so that a link's target is replaced, not the link
  check_code(error, context_);
  const fs::file_status existing = fs::status(target_, error);
  check(target_.has_filename() && (!fs::exists(existing) || fs::is_regular_file(existing)), context_,
        "this is not the name of a regular file");
  temporary_ = partial_name_beside(target_);
  file_.reset(std::fopen(temporary_.c_str(), "wbxe"));
  check_errno(file_ != nullptr, context_);
  // Not every file system has permissions.
  if (fs::exists(existing)) fs::permissions(temporary_, existing.permissions(), error);
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove(temporary_, ignored);
}

void AtomicFile::write(const void* source, int64_t bytes) {
  const auto count = static_cast<size_t>(bytes);
  check_errno(count == 0 || std::fwrite(source, 1, count, file_.get()) == count, context_);
}

void AtomicFile::reopen() {
  file_.reset(std::fopen(temporary_.c_str(), "rbe"));
  check_errno(file_ != nullptr, context_);
}

void AtomicFile::commit() {
  check_errno(std::ferror(file_.get()) == 0 && std::fflush(file_.get()) == 0 && fsync(fileno(file_.get())) == 0,
              context_);
  check_errno(std::fclose(file_.release()) == 0, context_);
  std::error_code error;
  fs::rename(temporary_, target_, error);
  check_code(error, context_);
  temporary_.clear();
  // So that the new name survives a power cut. Not every file system can do that, and the file is whole either way.
  if (const int folder = open(target_.parent_path().c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

}  // namespace ebb::detail
