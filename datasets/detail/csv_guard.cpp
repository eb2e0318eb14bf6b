#include <ebb/datasets/detail/csv_grid.hpp>
#include <ebb/datasets/detail/csv_guard.hpp>
#include <ebb/datasets/detail/csv_numbers.hpp>

namespace ebb::detail {
namespace {

/// Apostrophes of the text's own are passed over too, so that they get a guard and are not taken for one.
bool starts_formula(std::string_view text) {
  const size_t first = text.find_first_not_of("' \t\r\n");
  return first != std::string_view::npos && std::string_view("=+-@").find(text[first]) != std::string_view::npos;
}

/// Joins what `change` makes of each line that starts a formula. For the first, empty lines do not count.
template <class Change>
std::string with_formulas_changed(std::string_view text, const Change& change) {
  std::string result;
  for (bool is_first = true; !text.empty(); is_first = false) {
    const std::string_view rest = text;
    const std::string_view line = take_line(text);
    result += starts_formula(is_first ? rest : line) ? change(line) : std::string(line);
  }
  return result;
}

}  // namespace

std::string guard_formulas(std::string_view text) {
  if (is_number(text)) return std::string(text);
  return with_formulas_changed(text, [](std::string_view line) { return "'" + std::string(line); });
}

std::string unguard_formulas(std::string_view text) {
  return with_formulas_changed(text,
                               [](std::string_view line) { return std::string(line.substr(line[0] == '\'' ? 1 : 0)); });
}

}  // namespace ebb::detail
