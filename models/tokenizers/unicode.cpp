#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <ebb/models/tokenizers/unicode.hpp>
#include <ebb/models/tokenizers/unicode_versions.hpp>
#include <vector>

namespace ebb::detail::models {
namespace {

constexpr char32_t kAsciiEnd = 0x80;

/// Negative if the bytes do not start with a character.
ptrdiff_t decode_first(std::string_view bytes, int32_t& character) {
  return utf8proc_iterate(reinterpret_cast<const uint8_t*>(bytes.data()), std::ssize(bytes), &character);
}

utf8proc_category_t category_of(char32_t character) { return utf8proc_category(static_cast<int32_t>(character)); }

bool is_between(utf8proc_category_t category, utf8proc_category_t first, utf8proc_category_t last) {
  return category >= first && category <= last;
}

int combining_class(int32_t character) { return utf8proc_get_property(character)->combining_class; }

/// How many of the bytes could be the start of a character, although they are not a whole one.
size_t started_size(std::string_view bytes) {
  constexpr size_t kLongest = 4;
  const auto can_be_completed = [&](size_t size) {
    return std::ranges::any_of(std::array{'\x80', '\xbf'}, [&](char filler) {
      std::string trial(bytes.substr(0, size));
      trial.resize(kLongest, filler);
      int32_t character = 0;
      return decode_first(trial, character) > static_cast<ptrdiff_t>(size);
    });
  };
  size_t size = 0;
  while (size < bytes.size() && can_be_completed(size + 1)) ++size;
  return size;
}

/// utf8proc would sort the marks itself, but in quadratic time.
void append_normalized(std::vector<int32_t>& characters, bool composes, std::string& result) {
  for (auto first = characters.begin(); first != characters.end();) {
    const auto last = std::find_if(first, characters.end(), [](int32_t own) { return combining_class(own) == 0; });
    if (last - first > 1) std::ranges::stable_sort(first, last, {}, combining_class);
    first = last == first ? last + 1 : last;
  }
  if (composes) {
    characters.resize(utf8proc_normalize_utf32(characters.data(), std::ssize(characters),
                                               static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE)));
  }
  for (const int32_t character : characters) append_character(result, static_cast<char32_t>(character));
  characters.clear();
}

}  // namespace

char32_t pop_character(std::string_view& text) {
  int32_t character = static_cast<unsigned char>(text[0]);
  text.remove_prefix(static_cast<char32_t>(character) < kAsciiEnd ? 1 : decode_first(text, character));
  return static_cast<char32_t>(character);
}

void append_character(std::string& text, char32_t character) {
  if (character < kAsciiEnd) return text.push_back(static_cast<char>(character));
  std::array<uint8_t, 4> bytes{};
  text.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(static_cast<int32_t>(character), bytes.data()));
}

size_t character_size(std::string_view text) {
  return std::find_if(text.begin() + 1, text.end(), starts_character) - text.begin();
}

std::string_view last_character(std::string_view text) {
  return text.substr(text.rend() - std::find_if(text.rbegin(), text.rend(), starts_character) - 1);
}

size_t valid_size(std::string_view bytes) {
  size_t size = 0;
  int32_t character = 0;
  for (ptrdiff_t step = 0; size < bytes.size() && (step = decode_first(bytes.substr(size), character)) > 0;)
    size += step;
  return size;
}

std::string take_text(std::string& bytes, bool is_end) {
  std::string text;
  std::string_view rest = bytes;
  while (true) {
    const size_t valid = valid_size(rest);
    text += rest.substr(0, valid);
    rest.remove_prefix(valid);
    const size_t started = started_size(rest);
    if (rest.empty() || (started == rest.size() && !is_end)) break;
    text += kReplacementCharacter;
    rest.remove_prefix(std::max<size_t>(started, 1));
  }
  bytes.erase(0, bytes.size() - rest.size());
  return text;
}

bool is_white_space(char32_t character) {
  if (character < kAsciiEnd) return character == ' ' || (character >= '\t' && character <= '\r');
  return character == U'\x85' || is_between(category_of(character), UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_numeric(char32_t character) {
  return is_between(category_of(character), UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_punctuation(char32_t character) {
  return is_between(old_category(character), UTF8PROC_CATEGORY_PC,
                    character < kAsciiEnd ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO);
}

bool is_control(char32_t character) {
  return is_between(old_category(character), UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

bool is_mark(char32_t character) {
  if (character == 0x1cf2 || character == 0x1cf3) return true;  // until Unicode 12
  return is_between(category_of(character), UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME) &&
         !is_after_unicode_9(character);
}

bool is_nonspacing_mark(char32_t character) { return old_category(character) == UTF8PROC_CATEGORY_MN; }

std::string_view strip_start(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_white_space(pop_character(rest));) text = rest;
  return text;
}

std::string_view strip_end(std::string_view text) {
  while (!text.empty() && strip_start(last_character(text)).empty()) text.remove_suffix(last_character(text).size());
  return text;
}

std::string lower_case(std::string_view text) {
  return converted(text, [](char32_t character, std::string& result) {
    append_character(result, static_cast<char32_t>(utf8proc_tolower(static_cast<int32_t>(character))));
    if (character == U'İ') append_character(result, U'\u0307');  // the one that becomes two
  });
}

size_t grapheme_size(std::string_view text) {
  std::string_view rest = text;
  int32_t state = 0;
  for (auto last = static_cast<int32_t>(pop_character(rest)); !rest.empty();) {
    std::string_view after = rest;
    const auto next = static_cast<int32_t>(pop_character(after));
    if (utf8proc_grapheme_break_stateful(last, next, &state)) break;
    last = next;
    rest = after;
  }
  return text.size() - rest.size();
}

std::string normalized(std::string_view text, NormalForm form) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < kAsciiEnd; })) return std::string(text);
  const bool composes = form == NormalForm::nfc || form == NormalForm::nfkc;
  const bool is_canonical = form == NormalForm::nfc || form == NormalForm::nfd;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (is_canonical ? 0 : UTF8PROC_COMPAT));
  std::vector<int32_t> pending;
  std::string result = converted(text, [&](char32_t character, std::string& done) {
    // utf8proc takes U+11A7 for the empty end of a syllable, and drops it.
    if (is_after_unicode_9(character) || character == U'\u11A7') {
      append_normalized(pending, composes, done);
      return append_character(done, character);
    }
    std::array<int32_t, 32> parts{};  // the longest decomposition has 18
    const ptrdiff_t count =
        utf8proc_decompose_char(static_cast<int32_t>(character), parts.data(), parts.size(), options, nullptr);
    pending.insert(pending.end(), parts.begin(), parts.begin() + count);
  });
  append_normalized(pending, composes, result);
  return result;
}

}  // namespace ebb::detail::models
