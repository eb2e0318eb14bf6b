#include <array>
#include <charconv>
#include <ebb/tensor/detail/check.hpp>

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

}  // namespace ebb::detail
