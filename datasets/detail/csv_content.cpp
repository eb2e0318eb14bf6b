#include <algorithm>
#include <ebb/datasets/detail/csv_header.hpp>
#include <ebb/datasets/detail/csv_numbers.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ranges>

namespace ebb::detail {
namespace {

/// "x", then "1,5" and "2,25" may be one column of fractions as well as a title and two of whole numbers.
void check_not_one_column(const CsvContent& content, size_t first) {
  const CsvGrid& grid = content.grid;
  if (content.separator != ',' || first == 0 || grid.width(first - 1) != 1) return;
  for (size_t row = first; row < grid.rows(); ++row) {
    if (grid.width(row) != 2 || !plain_number(join({grid.cell(row, 0), ",", grid.cell(row, 1)}), ',')) return;
  }
  fail(content.context, "line ", grid.line(first), " could be one number or two; set the option decimal");
}

/// From `top`, which is the header or the first row of data.
void find_columns(CsvContent& content, size_t top) {
  const CsvGrid& grid = content.grid;
  const bool has_header = top < content.first_row;
  std::vector<bool> is_used(has_header ? grid.width(top) : grid.usual_width());
  for (size_t row = top; row < grid.rows(); ++row) {
    for (size_t column = 0; column < grid.width(row); ++column) {
      if (grid.cell(row, column).empty()) continue;
      if (column >= is_used.size()) fail(content.place(row, column), "the table has only ", is_used.size(), " columns");
      is_used[column] = true;
    }
  }
  for (size_t column = 0; column < is_used.size(); ++column) {
    if (!is_used[column]) continue;
    content.columns.push_back(column);
    content.names.emplace_back(has_header ? std::string(grid.cell(top, column))
                                          : std::to_string(content.columns.size()));
  }
  check(!content.columns.empty(), content.context, "the file has no rows");
  for (size_t row = content.first_row; row < grid.rows(); ++row) {
    if (grid.width(row) <= content.columns.back())
      fail(content.place(row, grid.width(row)), "the row ends here, but the table has ", content.columns.back() + 1,
           " columns");
  }
}

/// Only a column of nothing but numbers has a say: among texts, "1,2" may be a list.
std::optional<char> find_decimal(const CsvContent& content) {
  const auto rows = std::views::iota(content.first_row, content.grid.rows());
  std::optional<char> found;
  for (const size_t column : content.columns) {
    const auto cell = [&](size_t row) { return content.grid.cell(row, column); };
    const auto proof = std::ranges::find_if(rows, [&](size_t row) { return proven_decimal(cell(row)).has_value(); });
    if (proof == rows.end() || proven_decimal(cell(*proof)) == found) continue;
    if (!std::ranges::all_of(rows, [&](size_t row) { return is_missing(cell(row)) || is_number(cell(row)); })) continue;
    if (found) return {};
    found = proven_decimal(cell(*proof));
  }
  return found;
}

}  // namespace

std::string CsvContent::place(size_t row, size_t column) const {
  return join({context, ": line ", grid.line(row), ", column ", column + 1});
}

CsvContent CsvContent::parse(const std::string& context, std::string_view text, const datasets::CsvOptions& options) {
  check(options.decimal.value_or('.') == '.' || options.decimal == ',', context, "decimal must be '.' or ','");
  check(options.skip_lines.value_or(0) >= 0, context, "skip_lines cannot be negative");
  int64_t line = 1;
  for (; line <= options.skip_lines.value_or(0) && !text.empty(); ++line) take_line(text);
  std::optional<char> separator = options.separator;
  if (text.starts_with("sep=") && text.find_first_of("\r\n") == 5) {  // Excel's hint
    separator = separator.value_or(text[4]);
    take_line(text);
    ++line;
  }
  if (!separator) {
    separator = find_separator(text);
    // With decimal commas, a comma that separates needs quotes around the numbers.
    if (separator == ',' && options.decimal == ',' && text.find('"') == std::string_view::npos) separator = ';';
  }
  check(std::string_view("\"\r\n").find(*separator) == std::string_view::npos, context,
        "a quote or a line break cannot be the separator");

  CsvContent content{context, {text, *separator, line, options.na_values}, *separator, options.decimal};
  if (const auto& quote = content.grid.misplaced_quote()) {
    fail(context, "line ", quote->line, ", column ", quote->column + 1,
         ": a quote is not closed, or stands within a cell without being doubled");
  }
  check(content.grid.rows() > 0, context, "the file has no rows");
  const auto [top, has_header] = find_table_start(content, options);
  content.first_row = top + (has_header ? 1 : 0);
  if (!options.decimal && !options.separator) check_not_one_column(content, top);
  find_columns(content, top);
  if (!options.decimal) content.file_decimal = find_decimal(content);
  return content;
}

}  // namespace ebb::detail
