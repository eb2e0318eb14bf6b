#include <csv.h>

#include <algorithm>
#include <ebb/datasets/detail/csv_grid.hpp>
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

CsvGrid::CsvGrid(std::string_view text, char separator, int64_t first_line, std::vector<std::string> blanks)
    : blanks_(std::move(blanks)) {
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> owner(&parser, csv_free);
  csv_set_delim(&parser, static_cast<unsigned char>(separator));
  csv_set_blk_size(&parser, text.size() + 2);  // room for any cell at once
  const auto on_cell = [](void* cell, size_t size, void* grid) {
    static_cast<CsvGrid*>(grid)->add_cell({static_cast<const char*>(cell), size});
  };
  const auto on_row = [](int, void* grid) { static_cast<CsvGrid*>(grid)->end_row(); };
  text_.reserve(text.size());
  bool is_sound = true;
  // Line by line, because libcsv does not count them.
  for (int64_t number = first_line; !text.empty() && is_sound; ++number) {
    const std::string_view line = take_line(text);
    // A lone "" is how a table of one column tells a missing value from an empty line.
    const bool is_lone_quotes = !row_line_ && line.substr(0, line.find_first_of("\r\n")) == "\"\"";
    row_has_gap_ |= is_lone_quotes && rows() > 0 && width(rows() - 1) == 1;
    row_line_ = row_line_.value_or(number);
    is_sound = csv_parse(&parser, line.data(), line.size(), on_cell, on_row, this) == line.size();
  }
  is_sound = is_sound && csv_fini(&parser, on_cell, on_row, this) == 0;
  if (!is_sound && csv_error(&parser) != CSV_EPARSE) throw std::bad_alloc();
  if (!is_sound) misplaced_quote_ = {row_line_.value_or(first_line), cells() - first_cells_.back()};
}

void CsvGrid::add_cell(std::string_view cell) {
  constexpr std::string_view kSpaces = " \t\r\n";
  cell.remove_prefix(std::min(cell.find_first_not_of(kSpaces), cell.size()));
  cell = cell.substr(0, cell.find_last_not_of(kSpaces) + 1);
  if (!cell.empty() && std::ranges::count(blanks_, cell) > 0) {
    row_has_gap_ = true;
  } else {
    text_ += cell;
  }
  starts_.push_back(text_.size());
}

void CsvGrid::end_row() {
  if (!std::exchange(row_has_gap_, false) && starts_[first_cells_.back()] == text_.size()) {
    starts_.resize(first_cells_.back() + 1);
  } else {
    first_cells_.push_back(cells());
    lines_.push_back(row_line_.value_or(0));
  }
  row_line_.reset();
}

std::string_view CsvGrid::cell(size_t row, size_t column) const {
  if (column >= width(row)) return {};
  const size_t index = first_cells_[row] + column;
  return std::string_view(text_).substr(starts_[index], starts_[index + 1] - starts_[index]);
}

size_t CsvGrid::usual_width() const {
  std::map<size_t, size_t> counts;
  size_t usual = 0;
  for (size_t row = 0; row < rows(); ++row) {
    if (const size_t count = ++counts[width(row)]; count >= counts[usual]) usual = width(row);
  }
  return usual;
}

char find_separator(std::string_view text) {
  constexpr int kSampledLines = 500;
  std::string_view rest = text.substr(std::min(text.find_first_not_of("\r\n"), text.size()));
  for (int i = 0; i < kSampledLines; ++i) take_line(rest);
  const std::string_view sample = text.substr(0, text.size() - rest.size());
  char best = ',';
  size_t most = 0;
  // The comma loses ties, because it is also a decimal mark.
  for (const char separator : {'\t', ';', '|', ','}) {
    const CsvGrid grid(sample, separator, 1);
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

}  // namespace ebb::detail
