#pragma once

// The package `tokenizers` normalizes by Unicode 9, and takes BERT's classes of characters from Unicode 8. Models were
// trained on those ids, so these functions undo what later versions have changed.

#include <utf8proc.h>

namespace ebb::detail::models {

/// Whether it is a mark, or has a decomposition, that Unicode 9 did not have yet.
bool is_after_unicode_9(char32_t character);

/// The category in Unicode 8, as far as it tells punctuation, non-spacing marks and control characters.
utf8proc_category_t old_category(char32_t character);

}  // namespace ebb::detail::models
