#include <algorithm>
#include <ebb/datasets/detail/csv_content.hpp>
#include <ebb/datasets/detail/csv_numbers.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ranges>
#include <set>

namespace ebb::detail {
namespace {

/// What a row has in the columns that hold numbers further down.
struct Profile {
  size_t filled = 0;  // of all columns
  size_t numbers = 0;
  size_t texts = 0;
};

/// Tells the title, the header and the data apart.
class Survey {
 public:
  Survey(const CsvContent& content, bool may_have_header)
      : content_(content),
        grid_(content.grid),
        width_(grid_.usual_width()),
        is_numeric_(width_),
        may_have_header_(may_have_header) {
    constexpr size_t kSampledRows = 1000;
    std::vector<int> numbers(width_);
    std::vector<int> texts(width_);
    std::set<size_t> used;
    // The later half is clear of any title.
    const size_t first = grid_.rows() / 2;
    for (size_t row = first; row < std::min(first + kSampledRows, grid_.rows()); ++row) {
      for (size_t column = 0; column < std::min(width_, grid_.width(row)); ++column) {
        const std::string_view cell = grid_.cell(row, column);
        if (!cell.empty()) used.insert(column);
        if (!is_missing(cell) && !as_truth(cell)) ++(is_number(cell) ? numbers : texts)[column];
      }
    }
    // A column that has only gaps down there goes by its earlier cells.
    for (size_t row = 0; row < std::min(first, kSampledRows); ++row) {
      for (size_t column = 0; column < std::min(width_, grid_.width(row)); ++column) {
        if (texts[column] == 0 && numbers[column] == 0 && is_number(grid_.cell(row, column))) numbers[column] = 1;
      }
    }
    used_ = used.size();
    for (size_t column = 0; column < width_; ++column)
      is_numeric_[column] = numbers[column] > 0 && numbers[column] >= texts[column];
    has_numbers_ = std::ranges::count(is_numeric_, true) > 0;
  }

  /// The header or the first row of data.
  size_t first_after_title() const {
    size_t row = 0;
    while (row + 1 < grid_.rows() && is_title(row)) ++row;
    // Notes of several cells, such as "Exported:, 2024", count as a title only above an unmistakable header.
    constexpr size_t kLongestTitle = 50;
    for (size_t below = row; may_have_header_ && below + 1 < std::min(grid_.rows(), kLongestTitle); ++below) {
      if (is_number(grid_.cell(below, 0))) break;
      const Profile own = profile(below);
      if (own.filled < used_ || grid_.width(below) < width_) continue;
      const bool follows_header = is_header_like(row) && grid_.cell(row, 0).empty();  // with pandas's unnamed index
      return is_header_like(below) && has_distinct_cells(below) && !follows_header ? below : row;
    }
    return row;
  }

  bool is_header(size_t row) const {
    if (!has_numbers_) return true;
    const Profile own = profile(row);
    const bool is_mixed = own.numbers > 0 && own.texts > 0;
    check(!is_mixed && !counts_columns(row), content_.context, "line ", grid_.line(row),
          " could be a header or data; set the option header to true or false");
    return own.texts > 0;
  }

 private:
  Profile profile(size_t row) const {
    Profile own;
    for (size_t column = 0; column < grid_.width(row); ++column) {
      const std::string_view cell = grid_.cell(row, column);
      own.filled += cell.empty() ? 0 : 1;
      if (column < width_ && is_numeric_[column] && !is_missing(cell)) ++(is_number(cell) ? own.numbers : own.texts);
    }
    return own;
  }

  bool is_header_like(size_t row) const {
    const Profile own = profile(row);
    return own.texts > 0 && own.numbers == 0;
  }

  /// Unlike a row of "?".
  bool has_distinct_cells(size_t row) const {
    std::set<std::string_view> cells;
    for (size_t column = 0; column < width_; ++column) {
      if (is_numeric_[column] && !cells.insert(grid_.cell(row, column)).second) return false;
    }
    return true;
  }

  /// One cell of text, which cannot be a row of the table.
  bool is_title(size_t row) const {
    const Profile own = profile(row);
    if (own.filled > 1 || own.numbers > 0 || is_missing(grid_.cell(row, 0))) return false;
    if (used_ == 1) return is_header_like(row + 1) && grid_.line(row + 1) > grid_.line(row) + 1;
    return grid_.width(row) < width_ || own.texts > 0 ||
           (may_have_header_ && (!has_numbers_ || is_header_like(row + 1)));
  }

  /// "0,1,2" above fractions, as pandas heads columns that have no names.
  bool counts_columns(size_t row) const {
    if (width_ < 2 || row + 1 == grid_.rows()) return false;
    const size_t first = grid_.cell(row, 0).empty() ? 1 : 0;
    for (size_t column = first; column < width_; ++column) {
      const bool has_fraction = grid_.cell(row + 1, column).find_first_of(".,") != std::string_view::npos;
      if (grid_.cell(row, column) != std::to_string(column - first) || !has_fraction) return false;
    }
    return true;
  }

  const CsvContent& content_;
  const CsvGrid& grid_;
  size_t width_;
  std::vector<bool> is_numeric_;
  bool may_have_header_;
  size_t used_ = 0;  // columns with any value
  bool has_numbers_ = false;
};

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
  const Survey survey(content, options.header.value_or(true));
  const size_t top = options.skip_lines ? 0 : survey.first_after_title();
  const bool has_header = options.header ? *options.header : survey.is_header(top);
  content.first_row = top + (has_header ? 1 : 0);
  if (!options.decimal && !options.separator) check_not_one_column(content, top);
  find_columns(content, top);
  if (!options.decimal) content.file_decimal = find_decimal(content);
  return content;
}

}  // namespace ebb::detail
