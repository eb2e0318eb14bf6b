#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <ebb/datasets/detail/decode.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <memory>

namespace ebb::detail {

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
    fail(context, "line ", std::ranges::count(std::string_view(text).substr(0, end), '\n') + 1, " is not ", encoding,
         " text; save the file as UTF-8, or name its encoding, such as UTF-16 or WINDOWS-1252");
  }
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

}  // namespace ebb::detail
