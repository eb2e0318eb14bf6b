#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ebb/common/errors.hpp>
#include <ebb/onnx/detail/mapped_file.hpp>

namespace ebb::detail::onnx {

MappedFile::MappedFile(const std::filesystem::path& path) {
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);  // which refuses folders and pipes
  expect(!error, "cannot read the file: ", error.message());
  if (size == 0) return;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* data = file >= 0 ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
  error.assign(errno, std::generic_category());
  if (file >= 0) close(file);
  expect(data != MAP_FAILED, "cannot read the file: ", error.message());
  bytes_ = {static_cast<const char*>(data), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::string_view part) const {
  // One fault may map a whole large page of the file cache, with what has been released before.
  constexpr ptrdiff_t kLargestPage = ptrdiff_t{2} << 20;
  const auto skipped = static_cast<size_t>((part.data() - bytes_.data()) % kLargestPage);
  madvise(const_cast<char*>(part.data()) - skipped, skipped + part.size(), MADV_DONTNEED);
}

}  // namespace ebb::detail::onnx
