#include <fcntl.h>
#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <ebb/datasets/detail/gzip_reader.hpp>
#include <ebb/datasets/detail/text_file.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/io/file_kind.hpp>
#include <memory>

namespace ebb::detail {
namespace {

std::string read_bytes(const std::string& context, const std::filesystem::path& path, int64_t max_bytes) {
  std::error_code unknown;  // as a pipe's size is
  const auto size = static_cast<int64_t>(std::filesystem::file_size(path, unknown));
  check(unknown || size <= max_bytes, context, "the file has ", size, " bytes, and max_bytes is ", max_bytes);
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  check_errno(descriptor >= 0, context);
  GzipReader reader(context, descriptor);
  std::string bytes;
  bytes.reserve(unknown ? 0 : static_cast<size_t>(size));
  std::array<char, 32768> piece;
  while (const int64_t count = reader.read_some(piece.data(), std::ssize(piece))) {
    check(std::ssize(bytes) + count <= max_bytes, context, "it gives more than max_bytes, ", max_bytes);
    bytes.append(piece.data(), static_cast<size_t>(count));
  }
  return bytes;
}

std::string decode(const std::string& context, std::string bytes, const std::string& encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  check(reinterpret_cast<intptr_t>(opened) != -1, context, "there is no encoding \"", encoding, "\"");
  const std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text;
  text.reserve(bytes.size());
  char* next = bytes.data();
  size_t left = bytes.size();
  bool is_valid = true;
  while (left > 0 && is_valid) {
    std::array<char, 16384> piece;
    char* end = piece.data();
    size_t room = piece.size();
    is_valid = iconv(converter.get(), &next, &left, &end, &room) != static_cast<size_t>(-1) || errno == E2BIG;
    text.append(piece.data(), end);
  }
  if (const size_t end = text.find('\0'); !is_valid || end != std::string::npos) {
    check(!bytes.starts_with("PK\3\4") && !bytes.starts_with("\xd0\xcf\x11\xe0"), context,
          "this is a workbook, a document or an archive; save it as CSV or as plain text");
    if (describe_file(bytes)) refuse_file(context, bytes, "text");
    fail(context, "line ", std::ranges::count(std::string_view(text).substr(0, end), '\n') + 1, " is not ", encoding,
         " text; save the file as UTF-8, or name its encoding, such as UTF-16 or WINDOWS-1252");
  }
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

}  // namespace

std::string read_text(const std::string& context, const std::filesystem::path& path, const std::string& encoding,
                      int64_t max_bytes) {
  return reading(context, [&] { return decode(context, read_bytes(context, path, max_bytes), encoding); });
}

}  // namespace ebb::detail
