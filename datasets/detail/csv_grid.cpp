#include <csv.h>

#include <algorithm>
#include <ebb/datasets/detail/csv_grid.hpp>
#include <ebb/datasets/detail/csv_guard.hpp>
#include <map>
#include <memory>
#include <utility>

namespace ebb::detail {

std::string_view take_line(std::string_view& text) {
  const auto end =
      static_cast<size_t>(std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin());
  const std::string_view line = text.substr(0, end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
  text.remove_prefix(line.size());
  return line;
}

namespace {

constexpr unsigned char kLenient = CSV_REPALL_NL | CSV_EMPTY_IS_NULL;
constexpr unsigned char kStrict = kLenient | CSV_STRICT | CSV_STRICT_FINI;

/// Strict within a quoted cell, where a stray quote would swallow the next rows. In any other cell, a quote is text.
bool feed(csv_parser& parser, std::string_view line, void (*on_cell)(void*, size_t, void*), void (*on_row)(int, void*),
          void* grid) {
  while (true) {
    line.remove_prefix(csv_parse(&parser, line.data(), line.size(), on_cell, on_row, grid));
    if (line.empty()) return true;
    if (csv_error(&parser) != CSV_EPARSE) throw std::bad_alloc();
    if (parser.quoted != 0) return false;
    csv_set_opts(&parser, kLenient);
    line.remove_prefix(csv_parse(&parser, line.data(), 1, on_cell, on_row, grid));
    csv_set_opts(&parser, kStrict);
  }
}

}  // namespace

CsvGrid::CsvGrid(std::string_view text, CsvDialect dialect, int64_t first_line, std::vector<std::string> blanks)
    : dialect_(dialect), blanks_(std::move(blanks)) {
  csv_parser parser{};
  csv_init(&parser, kStrict);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, csv_free);
  csv_set_delim(&parser, static_cast<unsigned char>(dialect.separator));
  csv_set_blk_size(&parser, text.size() + 2);  // room for any cell at once
  const auto on_cell = [](void* cell, size_t size, void* grid) {
    static_cast<CsvGrid*>(grid)->add_cell(static_cast<const char*>(cell), size);
  };
  const auto on_row = [](int, void* grid) { static_cast<CsvGrid*>(grid)->end_row(); };
  text_.reserve(text.size());
  bool is_sound = true;
  std::string spaced;
  // Line by line, because libcsv does not count them.
  for (int64_t number = first_line; !text.empty() && is_sound; ++number) {
    std::string_view line = take_line(text);
    const bool may_be_row = !dialect.merges_spaces && line.find(dialect.separator) != std::string_view::npos;
    if (!row_line_ && dialect.has_comments && is_comment(line) && !may_be_row) continue;
    if (dialect.merges_spaces) {
      std::ranges::replace(spaced = line, '\t', ' ');
      line = spaced;
    }
    row_line_ = row_line_.value_or(number);
    is_sound = feed(parser, line, on_cell, on_row, this);
  }
  if (!is_sound || csv_fini(&parser, on_cell, on_row, this) != 0)
    misplaced_quote_ = {row_line_.value_or(first_line), cells() - first_cells_.back()};
}

void CsvGrid::add_cell(const char* text, size_t size) {
  constexpr std::string_view kSpaces = " \t\r\n";
  if (text == nullptr && dialect_.merges_spaces) return;
  row_has_quotes_ |= text != nullptr && size == 0;
  std::string_view cell = text != nullptr ? std::string_view(text, size) : "";
  cell.remove_prefix(std::min(cell.find_first_not_of(kSpaces), cell.size()));
  cell = cell.substr(0, cell.find_last_not_of(kSpaces) + 1);
  cell.find('\'') == std::string_view::npos ? text_.append(cell) : text_.append(unguard_formulas(cell));
  starts_.push_back(text_.size());
}

void CsvGrid::end_row() {
  const int64_t line = std::exchange(row_line_, std::nullopt).value_or(0);
  const bool has_quotes = std::exchange(row_has_quotes_, false);
  if (starts_[first_cells_.back()] < text_.size()) {
    first_cells_.push_back(cells());
    lines_.push_back(line);
    return;
  }
  // A lone "" is how a table of one column tells a missing value from a blank line.
  const size_t width = cells() - first_cells_.back();
  if (width > 1 || has_quotes) empty_rows_.push_back({rows(), line, width, has_quotes});
  starts_.resize(first_cells_.back() + 1);
}

void CsvGrid::restore_empty_rows(size_t rows_above, size_t columns) {
  std::erase_if(empty_rows_, [&](const EmptyRow& row) {
    return row.rows_above < rows_above || (row.rows_above == rows() && !row.has_quotes) || row.width < columns;
  });
  if (empty_rows_.empty()) return;
  std::vector<size_t> first_cells;
  std::vector<int64_t> lines;
  auto empty = empty_rows_.begin();
  for (size_t row = 0; row <= rows(); ++row) {
    for (; empty != empty_rows_.end() && empty->rows_above == row; ++empty) {
      first_cells.push_back(first_cells_[row]);
      lines.push_back(empty->line);
    }
    first_cells.push_back(first_cells_[row]);
    if (row < rows()) lines.push_back(lines_[row]);
  }
  first_cells_ = std::move(first_cells);
  lines_ = std::move(lines);
  empty_rows_ = {};
}

std::string_view CsvGrid::written(size_t row, size_t column) const {
  if (column >= width(row)) return {};
  const size_t index = first_cells_[row] + column;
  return std::string_view(text_).substr(starts_[index], starts_[index + 1] - starts_[index]);
}

std::string_view CsvGrid::cell(size_t row, size_t column) const {
  const std::string_view text = written(row, column);
  return std::ranges::find(blanks_, text) == blanks_.end() ? text : "";
}

bool CsvGrid::is_rectangular() const {
  for (size_t row = 1; row < rows(); ++row) {
    if (width(row) != width(0)) return false;
  }
  return true;
}

size_t CsvGrid::usual_width() const {
  std::map<size_t, size_t> counts;
  size_t usual = 0;
  for (size_t row = 0; row < rows(); ++row) {
    if (const size_t count = ++counts[width(row)]; count >= counts[usual]) usual = width(row);
  }
  return usual;
}

}  // namespace ebb::detail
