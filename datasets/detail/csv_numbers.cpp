#include <algorithm>
#include <array>
#include <charconv>
#include <ebb/datasets/detail/csv_numbers.hpp>
#include <ebb/tensor/detail/files.hpp>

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

}  // namespace

bool is_missing(std::string_view cell) {
  constexpr std::array<std::string_view, 8> kWords{"na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"};
  if (cell.empty()) return true;
  return cell.size() <= 4 && leading_digits(cell) == 0 &&
         std::ranges::count(kWords, ascii_lower(std::string(cell))) > 0;
}

std::optional<std::string> plain_number(std::string_view cell, char decimal) {
  std::string plain;
  if (take(cell, "-") || take(cell, "−")) {
    plain = "-";
  } else {
    take(cell, "+");
  }
  take_whole_part(cell, decimal, plain);
  if (take(cell, {&decimal, 1})) plain += '.';
  if (plain.empty() && cell.starts_with('-')) return {};
  plain += cell;
  double value = 0;
  const char* end = plain.data() + plain.size();
  const bool has_other_point = decimal != '.' && cell.find('.') != std::string_view::npos;
  if (plain.empty() || has_other_point || std::from_chars(plain.data(), end, value).ptr != end) return {};
  return plain;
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
