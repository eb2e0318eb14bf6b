#include <algorithm>
#include <charconv>
#include <cmath>
#include <ebb/datasets/detail/csv_column.hpp>
#include <ebb/datasets/detail/csv_numbers.hpp>
#include <ebb/datasets/detail/csv_times.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>

namespace ebb::detail {

NumberColumn::NumberColumn(const CsvContent& content, size_t column) : content_(content), column_(column) {
  std::optional<char> own = content.decimal;
  for (size_t row = content.first_row; row < content.grid.rows() && !own; ++row)
    own = proven_decimal(content.grid.cell(row, column));
  const char usual = content.separator == ';' ? ',' : '.';
  decimal_ = own.value_or(content.file_decimal.value_or(usual));
  is_proven_ = own.has_value();
  is_certain_ = own || content.file_decimal == usual;
}

bool NumberColumn::is_doubtful(std::string_view cell) const {
  const std::string_view currency = currency_of(cell);
  const auto has = [&](char mark) { return cell.find(mark) != std::string_view::npos; };
  // Money seldom has three decimals, and those who write "$1,200" have a decimal point.
  if (decimal_ == '.' && (currency == "$" || currency == "£") && !cell.ends_with(currency)) return false;
  if (!currency.empty() && !is_proven_ && has(decimal_)) return true;
  return !is_certain_ && has(decimal_ == '.' ? ',' : '.');
}

bool NumberColumn::has_decimal_comma(std::string_view cell) const {
  return decimal_ == ',' && plain_number(cell, ',') && !is_doubtful(cell);
}

double NumberColumn::real(size_t row, DType dtype) {
  const std::string_view cell = content_.grid.cell(row, column_);
  if (is_missing(cell)) return std::numeric_limits<double>::quiet_NaN();
  double value = 0;
  const auto parse = [&](std::string_view text) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() && end == text.data() + text.size();
  };
  const bool is_in_range = (decimal_ == '.' && parse(cell)) || parse(plain(row));
  const double stored = visit_dtype(dtype, [value]<class T>(T) { return convert<double>(convert<T>(value)); });
  if (!is_in_range || std::isinf(stored) != std::isinf(value)) refuse(row, join({"does not fit in ", dtype}));
  return value;
}

int64_t NumberColumn::integer(size_t row, DType dtype) {
  if (is_missing(content_.grid.cell(row, column_)))
    refuse(row, join({"is a missing value, which ", dtype, " cannot hold"}));
  const std::string text = plain(row);
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {  // such as 3.0 or 1e3
    const double number = real(row, DType::f64);
    if (number != std::trunc(number) || std::abs(number) > 0x1p53) refuse(row, join({"does not fit in ", dtype}));
    value = static_cast<int64_t>(number);
  }
  if (dtype == DType::boolean ? value != 0 && value != 1 : !fits_in(value, dtype))
    refuse(row, join({"does not fit in ", dtype}));
  return value;
}

std::string NumberColumn::plain(size_t row) {
  const std::string_view cell = content_.grid.cell(row, column_);
  if (const std::optional<std::string> text = plain_number(cell, decimal_)) {
    const std::string_view currency = currency_of(cell);
    if (currency_.empty()) currency_ = currency;
    if (!currency.empty() && currency != currency_) refuse(row, join({"is in a column of ", currency_}));
    if (is_doubtful(cell)) refuse(row, "could have a decimal mark or one for thousands; set the option decimal");
    return *text;
  }
  if (const std::optional<bool> truth = as_truth(cell)) return *truth ? "1" : "0";
  if (is_number(cell)) refuse(row, "has another decimal mark than the rest of its column");
  if (is_time(cell)) refuse(row, "is a date or a time; read its column with Table::times()");
  if (content_.columns.size() == 1 && cell.find_first_of(" \t;|:") != std::string_view::npos)
    refuse(row, "is not a number; if it is several, set the option separator");
  refuse(row,
         "is not a number; if it stands for a missing one, set the option na_values, or else take its column as text "
         "(categorical)");
}

std::vector<double> times_in(const CsvContent& content, size_t column) {
  std::optional<bool> day_first = content.day_first;
  std::optional<size_t> doubtful_row;
  for (size_t row = content.first_row; row < content.grid.rows() && !day_first; ++row) {
    const std::string_view cell = content.grid.cell(row, column);
    const bool may_start_with_year =
        cell.size() >= 8 && cell[2] == '-' && cell[5] == '-' && !is_digits(cell.substr(8, 1));
    if (may_start_with_year && is_time(cell))
      content.refuse(row, column,
                     "could start with the year; write that with four digits, or set the option day_first");
    const std::optional<double> with_day_first = parse_time(cell, true);
    const std::optional<double> with_month_first = parse_time(cell, false);
    if (with_day_first.has_value() != with_month_first.has_value()) day_first = with_day_first.has_value();
    if (with_day_first != with_month_first && !doubtful_row) doubtful_row = row;
  }
  if (doubtful_row && !day_first)
    content.refuse(*doubtful_row, column, "could start with the day or the month; set the option day_first");

  std::vector<double> times;
  for (const size_t row : content.data_rows()) {
    const std::string_view cell = content.grid.cell(row, column);
    const std::optional<double> time = is_missing(cell) ? NAN : parse_time(cell, day_first.value_or(true));
    if (!time) {
      content.refuse(row, column,
                     is_time(cell) ? "has another order of day and month than the rest of its column"
                                   : "is not a date or a time; if it stands for a missing one, set the option "
                                     "na_values, or else take its column as text (categorical)");
    }
    times.push_back(*time);
  }
  return times;
}

}  // namespace ebb::detail
