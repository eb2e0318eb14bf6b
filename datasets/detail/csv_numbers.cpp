#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ebb/datasets/detail/csv_numbers.hpp>
#include <ebb/tensor/io/files.hpp>

namespace ebb::detail {
namespace {

bool take(std::string_view& text, std::string_view prefix) {
  const bool is_there = text.starts_with(prefix);
  if (is_there) text.remove_prefix(prefix.size());
  return is_there;
}

size_t leading_digits(std::string_view text) {
  return static_cast<size_t>(std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; }) - text.begin());
}

/// Moves the digits before the decimal mark to `plain`.
void take_whole_part(std::string_view& text, char decimal, std::string& plain) {
  const size_t first = leading_digits(text);
  const bool may_be_grouped = first >= 1 && first <= 3 && text[0] != '0';
  plain += text.substr(0, first);
  text.remove_prefix(first);
  if (!may_be_grouped) return;
  for (const std::string_view mark : {decimal == '.' ? "," : ".", " ", "'", "’", "\u00a0", "\u202f"}) {
    if (!text.starts_with(mark)) continue;
    while (text.starts_with(mark) && leading_digits(text.substr(mark.size())) == 3) {
      plain += text.substr(mark.size(), 3);
      text.remove_prefix(mark.size() + 3);
    }
    return;
  }
}

bool take_last(std::string_view& text, std::string_view suffix) {
  const bool is_there = text.ends_with(suffix);
  if (is_there) text.remove_suffix(suffix.size());
  return is_there;
}

/// The length of the currency's sign that `text` starts with. Up to two capitals may precede it, as in "US$".
size_t currency_length(std::string_view text) {
  size_t letters = 0;
  while (letters < std::min<size_t>(text.size(), 2) && text[letters] >= 'A' && text[letters] <= 'Z') ++letters;
  utf8proc_int32_t point = 0;
  const auto bytes = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()) + letters,
                                      static_cast<utf8proc_ssize_t>(text.size() - letters), &point);
  return bytes > 0 && utf8proc_category(point) == UTF8PROC_CATEGORY_SC ? letters + static_cast<size_t>(bytes) : 0;
}

/// What stands around a number's digits.
struct Affixes {
  /// Takes them off `cell`.
  explicit Affixes(std::string_view& cell) {
    if (cell.empty() || (leading_digits(cell.substr(0, 1)) + leading_digits(cell.substr(cell.size() - 1)) == 2)) return;
    // Accountants' negative numbers. "(1)" is rather a label, and "(3,4)" a pair.
    const size_t comma = cell.rfind(',');
    is_negative = cell.starts_with('(') && cell.ends_with(')') &&
                  (cell.find_first_not_of("(-0123456789, )") != std::string_view::npos ||
                   (comma != std::string_view::npos && comma + 5 == cell.size()));
    if (is_negative) cell = cell.substr(1, cell.size() - 2);
    const bool has_sign = is_negative || take_sign(cell);
    is_percentage = take_last(cell, "%");
    if (!is_percentage) take_currency(cell);
    if (!is_percentage && currency.empty()) return;
    for (const std::string_view space : {" ", "\u00a0", "\u202f"}) {
      take(cell, space);
      take_last(cell, space);
    }
    if (!has_sign) take_sign(cell);
  }

  bool take_sign(std::string_view& cell) {
    is_negative = take(cell, "-") || take(cell, "−");
    return is_negative || take(cell, "+");
  }

  void take_currency(std::string_view& cell) {
    constexpr size_t kLongest = 5;
    currency = cell.substr(0, currency_length(cell));
    cell.remove_prefix(currency.size());
    for (size_t length = std::min(cell.size(), kLongest); length > 0 && currency.empty(); --length) {
      if (currency_length(cell.substr(cell.size() - length)) != length) continue;
      currency = cell.substr(cell.size() - length);
      cell.remove_suffix(length);
    }
  }

  bool is_negative = false;
  bool is_percentage = false;
  std::string_view currency;
};

}  // namespace

bool is_digits(std::string_view cell) { return !cell.empty() && leading_digits(cell) == cell.size(); }
std::string_view currency_of(std::string_view cell) { return Affixes(cell).currency; }

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 8> kWords{"na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"};
  if (cell.empty()) return true;
  return cell.size() <= 4 && leading_digits(cell) == 0 &&
         std::ranges::count(kWords, ascii_lower(std::string(cell))) > 0;
}

std::optional<std::string> plain_number(std::string_view cell, char decimal) {
  const Affixes affixes(cell);
  if (!affixes.currency.empty() && (affixes.is_negative ? cell.empty() : cell == "-"))
    return "0";  // as accountants write it
  std::string plain = affixes.is_negative ? "-" : "";
  take_whole_part(cell, decimal, plain);
  if (take(cell, {&decimal, 1})) plain += '.';
  if (plain.empty() && cell.starts_with('-')) return {};
  plain += cell;
  double value = 0;
  const char* end = plain.data() + plain.size();
  const bool has_other_point = decimal != '.' && cell.find('.') != std::string_view::npos;
  if (plain.empty() || has_other_point || std::from_chars(plain.data(), end, value).ptr != end) return {};
  if (!affixes.is_percentage || !std::isfinite(value)) return plain;
  // Through the exponent, so that it is rounded only once.
  const size_t mark = std::min(plain.find_first_of("eE"), plain.size());
  int exponent = 0;
  if (mark < plain.size() &&
      std::from_chars(&plain[mark + (plain[mark + 1] == '+' ? 2 : 1)], end, exponent).ec != std::errc())
    return {};
  return plain.substr(0, mark) + "e" + std::to_string(int64_t{exponent} - 2);
}

bool is_number(std::string_view cell) {
  return !is_missing(cell) && (plain_number(cell, '.') || plain_number(cell, ','));
}

std::optional<bool> as_truth(std::string_view cell) {
  const std::string word = ascii_lower(std::string(cell.substr(0, 6)));
  return word == "true" || word == "false" ? std::optional(word == "true") : std::nullopt;
}

std::optional<char> proven_decimal(std::string_view cell) {
  if (leading_digits(cell) == cell.size()) return {};
  const bool takes_point = plain_number(cell, '.').has_value();
  if (takes_point == plain_number(cell, ',').has_value()) return {};
  return takes_point ? '.' : ',';
}

}  // namespace ebb::detail
