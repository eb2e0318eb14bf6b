#include <algorithm>
#include <ebb/datasets/detail/csv_dialect.hpp>
#include <ebb/datasets/detail/csv_header.hpp>
#include <ebb/datasets/detail/csv_numbers.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ranges>

namespace ebb::detail {
namespace {

/// "x", then "1,5" and "2,25" may be one column of fractions as well as a title and two of whole numbers.
void check_commas_separate(const CsvContent& content, size_t first) {
  const CsvGrid& grid = content.grid;
  if (first == 0 || grid.width(first - 1) != 1) return;
  for (size_t row = first; row < grid.rows(); ++row) {
    if (grid.width(row) != 2 || !plain_number(join({grid.cell(row, 0), ",", grid.cell(row, 1)}), ',')) return;
  }
  fail(content.context, "line ", grid.line(first), " could be one number or two; set the option decimal");
}

/// "12 500" is two numbers, unless all rows could be one and something points to that: a single name above them, rows
/// of several lengths, or a group such as "000".
void check_spaces_separate(const CsvContent& content, size_t first) {
  const CsvGrid& grid = content.grid;
  bool is_doubtful = first > 0 && grid.width(first - 1) == 1;
  for (size_t row = first; row < grid.rows(); ++row) {
    std::string line;
    for (size_t column = 0; column < grid.width(row); ++column) {
      line += join({column > 0 ? " " : "", grid.cell(row, column)});
      is_doubtful |= column > 0 && grid.cell(row, column).starts_with('0');
    }
    if (!is_number(line) && !is_missing(line)) return;
    is_doubtful |= grid.width(row) != grid.width(first);
  }
  check(!is_doubtful, content.context,
        "the spaces could separate columns or thousands; set the option separator to "
        "' ' for columns, or else to ';'");
}

bool has_number(const CsvGrid& grid, size_t row) {
  return row < grid.rows() && std::ranges::any_of(
                                  std::views::iota(size_t{0}, grid.width(row)),
                                  [&](size_t column) { return is_number(grid.cell(row, column)); });
}

/// Takes the comments off the top of `text`. The last stays if it can be the header, as np.savetxt's "# x y z" is.
void skip_comments(std::string_view& text, int64_t& line, CsvDialect dialect, bool may_have_header) {
  std::string_view rest = text;
  std::string_view from_last;
  int64_t comments = 0;
  for (; is_comment(rest); ++comments) {
    from_last = rest;
    take_line(rest);
  }
  if (comments == 0 || rest.empty()) return;
  text = rest;
  line += comments;
  if (dialect.merges_spaces) from_last.remove_prefix(2);
  for (int row = 0; row < 2; ++row) take_line(rest);
  const CsvGrid top(from_last.substr(0, from_last.size() - rest.size()), {dialect.separator, dialect.merges_spaces});
  if (top.rows() < 2 || top.width(0) != top.width(1)) return;
  const bool is_above_header = !has_number(top, 1) && has_number(top, 2);
  if (is_above_header || (dialect.merges_spaces && (!may_have_header || has_number(top, 0)))) return;
  text = from_last;
  --line;
}

/// From `top`, which is the header or the first row of data.
void find_columns(CsvContent& content, size_t top) {
  const CsvGrid& grid = content.grid;
  const bool has_header = top < content.first_row;
  std::vector<bool> is_used(has_header ? grid.width(top) : grid.usual_width());
  for (size_t row = top; row < grid.rows(); ++row) {
    for (size_t column = 0; column < grid.width(row); ++column) {
      if (grid.written(row, column).empty()) continue;
      if (column >= is_used.size()) fail(content.place(row, column), "the table has only ", is_used.size(), " columns");
      is_used[column] = true;
    }
  }
  // Without names, a column is known by its position. So only the empty ones at the end go.
  if (!has_header) std::fill(std::find(is_used.rbegin(), is_used.rend(), true), is_used.rend(), true);
  for (size_t column = 0; column < is_used.size(); ++column) {
    if (!is_used[column]) continue;
    content.columns.push_back(column);
    content.names.emplace_back(has_header ? std::string(grid.written(top, column))
                                          : std::to_string(content.columns.size()));
    content.positions.emplace(content.names.back(), content.positions.size());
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
  const auto rows = content.data_rows();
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

void CsvContent::refuse(size_t row, size_t column, const std::string& reason) const {
  constexpr size_t kLongestQuote = 60;
  fail(place(row, column), "\"", grid.cell(row, column).substr(0, kLongestQuote), "\" ", reason);
}

CsvContent CsvContent::parse(const std::string& context, std::string_view text, const datasets::CsvOptions& options) {
  check(options.decimal.value_or('.') == '.' || options.decimal == ',', context, "decimal must be '.' or ','");
  check(options.skip_lines.value_or(0) >= 0, context, "skip_lines cannot be negative");
  int64_t line = 1;
  for (; line <= options.skip_lines.value_or(0) && !text.empty(); ++line) take_line(text);
  datasets::CsvOptions given = options;
  if (text.starts_with("sep=") && text.find_first_of("\r\n") == 5) {  // Excel's hint
    given.separator = given.separator.value_or(text[4]);
    take_line(text);
    ++line;
  }
  check(std::string_view("\"\r\n").find(given.separator.value_or(',')) == std::string_view::npos, context,
        "a quote or a line break cannot be the separator");
  const CsvDialect dialect = find_dialect(context, text, given);
  if (dialect.has_comments) skip_comments(text, line, dialect, options.header.value_or(true));

  CsvContent content{
      context, {text, dialect, line, options.na_values}, dialect.separator, options.decimal, options.day_first};
  if (const auto& quote = content.grid.misplaced_quote()) {
    fail(context, "line ", quote->line, ", column ", quote->column + 1,
         ": a quote is not closed, or stands within a quoted cell without being doubled");
  }
  check(content.grid.rows() > 0, context, "the file has no rows");
  const auto [top, has_header] = find_table_start(content, options);
  content.first_row = top + (has_header ? 1 : 0);
  if (!given.separator && dialect.separator == ' ') check_spaces_separate(content, content.first_row);
  if (!given.separator && dialect.separator == ',' && !options.decimal) check_commas_separate(content, top);
  find_columns(content, top);
  // Just below a title, they are only a gap.
  content.grid.restore_empty_rows(has_header || top > 0 ? top + 1 : 0, content.columns.back() + 1);
  if (!options.decimal) content.file_decimal = find_decimal(content);
  return content;
}

}  // namespace ebb::detail
