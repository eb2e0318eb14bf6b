#pragma once

#include <ebb/datasets/csv.hpp>
#include <ebb/datasets/detail/csv_grid.hpp>
#include <map>
#include <ranges>

namespace ebb::detail {

/// A grid, and where the table lies within it.
struct CsvContent {
  /// `text` is UTF-8.
  static CsvContent parse(const std::string& context, std::string_view text, const datasets::CsvOptions& options);

  /// "op: path: line 3, column 2", for a row and a column of the grid.
  std::string place(size_t row, size_t column) const;
  /// Throws the cell's place and text, and then `reason`.
  [[noreturn]] void refuse(size_t row, size_t column, const std::string& reason) const;
  auto data_rows() const { return std::views::iota(first_row, grid.rows()); }

  std::string context;
  CsvGrid grid;
  char separator;
  std::optional<char> decimal;    // as given
  std::optional<bool> day_first;  // as given
  size_t first_row = 0;           // of the data
  std::vector<size_t> columns{};  // those of the grid that belong to the table
  std::vector<std::string> names{};
  std::multimap<std::string, int64_t> positions{};  // by name
  /// The decimal mark that all columns which prove one agree on.
  std::optional<char> file_decimal{};
};

}  // namespace ebb::detail
