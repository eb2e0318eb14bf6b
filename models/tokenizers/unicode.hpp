#pragma once

// Characters as the package `tokenizers` sees them. All text here is valid UTF-8, unless a function says otherwise.

#include <string>
#include <string_view>

namespace ebb::detail::models {

inline constexpr std::string_view kReplacementCharacter = "\uFFFD";

/// Takes the first character off.
char32_t pop_character(std::string_view& text);
void append_character(std::string& text, char32_t character);

inline bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }
/// The bytes of the first character.
size_t character_size(std::string_view text);
std::string_view last_character(std::string_view text);

/// How many of any bytes are valid UTF-8, from the start.
size_t valid_size(std::string_view bytes);
/// Takes any bytes off as text, with U+FFFD for what is not valid. An incomplete last character stays, unless `is_end`.
std::string take_text(std::string& bytes, bool is_end);

bool is_white_space(char32_t character);
bool is_numeric(char32_t character);
/// With all of ASCII's symbols.
bool is_punctuation(char32_t character);
/// With format and private-use characters.
bool is_control(char32_t character);
bool is_mark(char32_t character);
bool is_nonspacing_mark(char32_t character);

std::string_view strip_start(std::string_view text);
std::string_view strip_end(std::string_view text);
std::string lower_case(std::string_view text);
/// The size of the first extended grapheme cluster.
size_t grapheme_size(std::string_view text);

enum class NormalForm : uint8_t { nfc, nfd, nfkc, nfkd };
std::string normalized(std::string_view text, NormalForm form);

/// Builds a text by calling `convert(character, result)` for each character.
template <class Convert>
std::string converted(std::string_view text, const Convert& convert) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) convert(pop_character(text), result);
  return result;
}

}  // namespace ebb::detail::models
