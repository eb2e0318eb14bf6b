#pragma once

// What a text is searched for.

#include <ebb/models/detail/json.hpp>
#include <functional>

namespace ebb::detail::models {

/// Bytes of a text.
struct Span {
  size_t begin, end;
};

/// Lists the matches in a text, in order and without overlaps.
using Pattern = std::function<std::vector<Span>(std::string_view)>;

Pattern literal_pattern(std::string literal);
/// In PCRE2's syntax, whose \s has one character more than White_Space.
Pattern regex_pattern(const std::string& regex);
/// Each such character is a match.
Pattern character_pattern(bool (*matches)(char32_t));
/// From {"String": ...} or {"Regex": ...}.
Pattern read_pattern(const Json& json);

std::string replaced(std::string_view text, const Pattern& pattern, std::string_view replacement);

/// What \w means in the expressions that the package `tokenizers` has built in, for use within brackets.
inline constexpr std::string_view kWordCharacters = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\x{200c}\x{200d})";

}  // namespace ebb::detail::models
