#include <array>
#include <charconv>
#include <ebb/tensor/core/check.hpp>

namespace ebb::detail {

Text::Text(double value) {
  std::array<char, 32> digits{};
  text_.assign(digits.data(), std::to_chars(digits.begin(), digits.end(), value, std::chars_format::general, 9).ptr);
}

std::string join(std::initializer_list<Text> parts) {
  std::string text;
  for (const Text& part : parts) text += part.str();
  return text;
}

void append_item(std::string& list, std::initializer_list<Text> item, std::string_view separator) {
  if (!list.empty()) list += separator;
  list += join(item);
}

void fail_index(std::string_view op, int64_t index, int64_t dim, const Shape& shape) {
  fail(op, "index ", index, " is out of range for dimension ", dim, " of shape ", shape);
}

void fail_label(std::string_view op, int64_t label, int64_t position, int64_t classes) {
  fail(op, "label ", label, " at position ", position, " is out of range for ", classes, " classes");
}

}  // namespace ebb::detail
