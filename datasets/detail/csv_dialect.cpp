#include <algorithm>
#include <ebb/datasets/detail/csv_dialect.hpp>
#include <ebb/datasets/detail/csv_numbers.hpp>
#include <ebb/datasets/detail/csv_times.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ranges>

namespace ebb::detail {
namespace {

constexpr CsvDialect kSpaces{' ', true, true};

/// Up to 500 lines that are neither empty nor comments.
std::string_view first_lines(std::string_view text) {
  constexpr int kSampledLines = 500;
  std::string_view rest = text;
  for (int count = 0; count < kSampledLines && !rest.empty();) {
    const std::string_view line = take_line(rest);
    count += is_comment(line) || line.find_first_not_of(" \t\r\n") == std::string_view::npos ? 0 : 1;
  }
  return text.substr(0, text.size() - rest.size());
}

/// The one that cuts the most rows alike, if any cuts them.
std::optional<char> find_mark(std::string_view sample) {
  std::optional<char> best;
  size_t most = 0;
  // The comma loses ties, because it is also a decimal mark.
  for (const char separator : {'\t', ';', '|', ','}) {
    const CsvGrid grid(sample, {separator, false, true});
    const size_t usual = grid.usual_width();
    size_t alike = 0;
    for (size_t row = 0; row < grid.rows() && usual > 1; ++row) alike += grid.width(row) == usual ? 1 : 0;
    if (alike > most) {
      most = alike;
      best = separator;
    }
  }
  return best;
}

/// The later half is clear of any title and header.
auto later_rows(const CsvGrid& grid) { return std::views::iota(grid.rows() / 2, grid.rows()); }

/// "1, 2" has a separator, and not a decimal comma.
bool may_be_number(std::string_view cell) { return is_missing(cell) || (is_number(cell) && !cell.ends_with(',')); }

bool has_numbers_in(const CsvGrid& grid, size_t column) {
  return std::ranges::all_of(later_rows(grid), [&](size_t row) { return may_be_number(grid.cell(row, column)); });
}

bool has_only_numbers(const CsvGrid& grid) {
  return std::ranges::all_of(later_rows(grid), [&](size_t row) {
    return std::ranges::all_of(std::views::iota(size_t{0}, grid.width(row)),
                               [&](size_t column) { return may_be_number(grid.cell(row, column)); });
  });
}

/// Spaces also stand within texts. So they separate only rows of numbers, or equal rows with columns of numbers.
bool is_separated_by_spaces(const std::string& context, std::string_view sample, std::optional<char> mark,
                            const std::vector<std::string>& blanks) {
  const CsvGrid grid(sample, kSpaces, 1, blanks);
  if (std::ranges::none_of(later_rows(grid), [&](size_t row) { return grid.width(row) > 1; })) return false;
  if (mark) return mark == ',' && has_only_numbers(grid) && !has_only_numbers(CsvGrid(sample, {','}, 1, blanks));
  if (has_only_numbers(grid)) return true;
  const CsvGrid lines(sample, {',', false, true});
  if (!grid.is_rectangular() || grid.misplaced_quote() ||
      (lines.rows() > 0 && is_time(lines.cell(lines.rows() - 1, 0))))
    return false;
  const auto columns = std::ranges::count_if(std::views::iota(size_t{0}, grid.width(0)),
                                             [&](size_t column) { return has_numbers_in(grid, column); });
  check(columns != 1, context,
        "the spaces could separate columns or words; set the option separator to ' ' for columns, or else to ','");
  return columns > 1;
}

}  // namespace

CsvDialect find_dialect(const std::string& context, std::string_view text, const datasets::CsvOptions& options) {
  const std::string_view sample = first_lines(text);
  if (options.separator == ' ') {
    // pandas writes a missing value as nothing between two spaces.
    const bool has_gaps = !CsvGrid(text, kSpaces).is_rectangular() && CsvGrid(text, {' '}).is_rectangular();
    return has_gaps ? CsvDialect{' '} : kSpaces;
  }
  if (options.separator)
    return {*options.separator, false, CsvGrid(sample, {*options.separator, false, true}).usual_width() > 1};
  const std::optional<char> mark = find_mark(sample);
  if (is_separated_by_spaces(context, sample, mark, options.na_values)) return kSpaces;
  // With decimal commas, a comma that separates needs quotes around the numbers.
  if (mark.value_or(',') == ',' && options.decimal == ',' && text.find('"') == std::string_view::npos) return {';'};
  return {mark.value_or(','), false, mark.has_value()};
}

}  // namespace ebb::detail
