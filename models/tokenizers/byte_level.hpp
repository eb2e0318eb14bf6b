#pragma once

// GPT-2's way to write any byte as a visible character.

#include <algorithm>
#include <array>
#include <ebb/models/tokenizers/unicode.hpp>

namespace ebb::detail::models {

/// The visible characters of Latin-1 stand for themselves. The other bytes count on from U+0100.
inline constexpr std::array<char32_t, 256> kByteCharacters = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < characters.size(); ++byte)
    characters[byte] = (byte > ' ' && byte <= '~') || (byte > 0xa0 && byte != 0xad) ? byte : spare++;
  return characters;
}();

inline std::string bytes_as_characters(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) append_character(text, kByteCharacters[byte]);
  return text;
}

/// A token with any other character stays as it is.
inline std::string characters_as_bytes(std::string_view token) {
  std::string bytes;
  for (std::string_view rest = token; !rest.empty();) {
    const auto* found = std::ranges::find(kByteCharacters, pop_character(rest));
    if (found == kByteCharacters.end()) return std::string(token);
    bytes += static_cast<char>(found - kByteCharacters.begin());
  }
  return bytes;
}

}  // namespace ebb::detail::models
