#include <algorithm>
#include <charconv>
#include <cmath>
#include <ebb/datasets/csv.hpp>
#include <ebb/datasets/detail/csv_content.hpp>
#include <ebb/datasets/detail/csv_numbers.hpp>
#include <ebb/datasets/detail/decode.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <ebb/tensor/detail/element.hpp>
#include <ebb/tensor/detail/files.hpp>
#include <ebb/tensor/detail/observer.hpp>
#include <map>

namespace ebb::datasets {

using namespace detail;

namespace {

size_t grid_column(const CsvContent& content, int64_t column) {
  check(column >= 0 && column < std::ssize(content.columns), content.context, "there is no column ", column, " among ",
        content.columns.size());
  return content.columns[static_cast<size_t>(column)];
}

/// Reads one column's numbers, all with one decimal mark.
class NumberColumn {
 public:
  NumberColumn(const CsvContent& content, size_t column) : content_(content), column_(column) {
    std::optional<char> own = content.decimal;
    for (size_t row = content.first_row; row < content.grid.rows() && !own; ++row)
      own = proven_decimal(content.grid.cell(row, column));
    const char usual = content.separator == ';' ? ',' : '.';
    decimal_ = own.value_or(content.file_decimal.value_or(usual));
    is_certain_ = own || content.file_decimal == usual;
  }

  double real(size_t row, DType dtype) const {
    if (is_missing(content_.grid.cell(row, column_))) return std::numeric_limits<double>::quiet_NaN();
    const std::string text = plain(row);
    double value = 0;
    const bool is_in_range = std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc();
    const double stored = visit_dtype(dtype, [value]<class T>(T) { return convert<double>(convert<T>(value)); });
    if (!is_in_range || std::isinf(stored) != std::isinf(value)) refuse(row, join({"does not fit in ", dtype}));
    return value;
  }

  int64_t integer(size_t row, DType dtype) const {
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

 private:
  std::string plain(size_t row) const {
    const std::string_view cell = content_.grid.cell(row, column_);
    if (const std::optional<std::string> text = plain_number(cell, decimal_)) {
      if (!is_certain_ && cell.find(decimal_ == '.' ? ',' : '.') != std::string_view::npos)
        refuse(row, "could have a decimal mark or one for thousands; set the option decimal");
      return *text;
    }
    if (const std::optional<bool> truth = as_truth(cell)) return *truth ? "1" : "0";
    refuse(row, is_number(cell) ? "has another decimal mark than the rest of its column"
                                : "is not a number; if it stands for a missing one, set the option na_values");
  }

  [[noreturn]] void refuse(size_t row, const std::string& reason) const {
    constexpr size_t kLongestQuote = 60;
    fail(content_.place(row, column_), "\"", content_.grid.cell(row, column_).substr(0, kLongestQuote), "\" ", reason);
  }

  const CsvContent& content_;
  size_t column_;
  char decimal_;
  bool is_certain_;  // enough to take the other mark as one for thousands
};

CsvContent read_content(std::string_view op, const std::filesystem::path& path, const CsvOptions& options) {
  refuse_while_recording(op);
  const std::string context = file_context(op, path);
  std::string bytes = read_whole_file(context, path, options.max_bytes);
  check(!bytes.starts_with("PK\3\4") && !bytes.starts_with("\xd0\xcf\x11\xe0"), context,
        "this is a workbook or an archive; save the sheet as CSV");
  const std::string text = decode(context, std::move(bytes), options.encoding);
  return CsvContent::parse(context, text, options);
}

/// Row by row, so that an error is the first in the file.
Tensor numbers_in(const CsvContent& content, std::span<const size_t> columns, DType dtype) {
  std::vector<NumberColumn> readers;
  for (const size_t column : columns) readers.emplace_back(content, column);
  Tensor result = empty({static_cast<int64_t>(content.grid.rows() - content.first_row), std::ssize(columns)}, {dtype});
  visit_dtype(dtype, [&]<class T>(T) {
    T* next = result.data<T>().data();
    for (size_t row = content.first_row; row < content.grid.rows(); ++row) {
      for (const NumberColumn& reader : readers)
        *next++ = std::integral<T> ? convert<T>(reader.integer(row, dtype)) : convert<T>(reader.real(row, dtype));
    }
  });
  return result;
}

}  // namespace

const std::vector<std::string>& Table::columns() const { return content_->names; }
int64_t Table::size() const { return static_cast<int64_t>(content_->grid.rows() - content_->first_row); }

int64_t Table::line_of(int64_t row) const {
  check(row >= 0 && row < size(), content_->context, "there is no row ", row, " among ", size());
  return content_->grid.line(content_->first_row + static_cast<size_t>(row));
}

int64_t Table::column(const std::string& name) const {
  const bool is_exact = std::ranges::count(columns(), name) > 0;
  const auto matches = [&](const std::string& own) {
    return is_exact ? own == name : ascii_lower(own) == ascii_lower(name);
  };
  const auto count = std::ranges::count_if(columns(), matches);
  if (count == 1) return std::ranges::find_if(columns(), matches) - columns().begin();
  std::string names;
  for (const std::string& own : columns()) names += join({names.empty() ? "\"" : ", \"", own, "\""});
  fail(content_->context, count == 0 ? "no" : "more than one", " column is named \"", name, "\"; there are ", names);
}

bool Table::is_numeric(int64_t column) const {
  const size_t own = grid_column(*content_, column);
  int64_t balance = 0;
  for (size_t row = content_->first_row; row < content_->grid.rows(); ++row) {
    const std::string_view cell = content_->grid.cell(row, own);
    if (!is_missing(cell)) balance += is_number(cell) || as_truth(cell) ? 1 : -1;
  }
  return balance >= 0;
}

Tensor Table::numbers(int64_t column, DType dtype) const {
  return numbers_in(*content_, std::array{grid_column(*content_, column)}, dtype).squeeze(1);
}

std::vector<std::string> Table::texts(int64_t column) const {
  const size_t own = grid_column(*content_, column);
  std::vector<std::string> cells;
  for (size_t row = content_->first_row; row < content_->grid.rows(); ++row)
    cells.emplace_back(content_->grid.cell(row, own));
  return cells;
}

Table::Labels Table::labels(int64_t column) const {
  const std::vector<std::string> cells = texts(column);
  std::map<std::string_view, int64_t> positions;
  for (const std::string& cell : cells) positions.emplace(cell, -1);
  Labels labels{empty({size()}, {DType::i64}), {}};
  for (auto& [text, position] : positions) {
    if (text.empty()) continue;
    position = std::ssize(labels.classes);
    labels.classes.emplace_back(text);
  }
  std::ranges::transform(cells, labels.indices.data<int64_t>().begin(),
                         [&](const std::string& cell) { return positions.at(cell); });
  return labels;
}

Table load_table(const std::filesystem::path& path, const CsvOptions& options) {
  return Table(std::make_shared<CsvContent>(read_content("load_table", path, options)));
}

Tensor load_csv(const std::filesystem::path& path, DType dtype, const CsvOptions& options) {
  const CsvContent content = read_content("load_csv", path, options);
  return numbers_in(content, content.columns, dtype);
}

}  // namespace ebb::datasets
