#pragma once

// The values of one column, which are all read by one convention. Rows and columns are those of the grid.

#include <ebb/datasets/detail/csv_content.hpp>

namespace ebb::detail {

/// With one decimal mark, and in one currency.
class NumberColumn {
 public:
  NumberColumn(const CsvContent& content, size_t column);

  /// Whether a cell is read with a decimal comma.
  bool has_decimal_comma(std::string_view cell) const;
  double real(size_t row, DType dtype);
  int64_t integer(size_t row, DType dtype);

 private:
  std::string plain(size_t row);
  bool is_doubtful(std::string_view cell) const;
  [[noreturn]] void refuse(size_t row, const std::string& reason) const { content_.refuse(row, column_, reason); }

  const CsvContent& content_;
  size_t column_;
  char decimal_;
  bool is_proven_;   // by the options or the column itself
  bool is_certain_;  // enough to take the other mark as one for thousands
  std::string_view currency_;
};

/// In seconds, and with one order of day and month.
std::vector<double> times_in(const CsvContent& content, size_t column);

}  // namespace ebb::detail
