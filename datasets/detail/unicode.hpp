#pragma once

// Spellings of one text. What is not UTF-8 stays as it is.

#include <utf8proc.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

namespace ebb::detail {

inline std::string mapped_text(std::string_view text, int options) {
  utf8proc_uint8_t* bytes = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &bytes,
                                 static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | options));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  if (size == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
  return size < 0 ? std::string(text) : std::string(bytes, bytes + size);
}

/// NFC: with each accent joined to its letter.
inline std::string composed(std::string_view text) { return mapped_text(text, 0); }

/// Also without letter case, invisible characters, and spaces other than one plain one between words.
inline std::string folded(std::string_view text) {
  std::string plain;
  for (const char letter :
       mapped_text(text, UTF8PROC_CASEFOLD | UTF8PROC_COMPAT | UTF8PROC_IGNORE | UTF8PROC_STRIPCC)) {
    if (letter != ' ' || (!plain.empty() && plain.back() != ' ')) plain += letter;
  }
  if (plain.ends_with(' ')) plain.pop_back();
  return plain;
}

}  // namespace ebb::detail
