#include <algorithm>
#include <ebb/datasets/csv.hpp>
#include <ebb/datasets/detail/csv_column.hpp>
#include <ebb/datasets/detail/csv_numbers.hpp>
#include <ebb/datasets/detail/csv_times.hpp>
#include <ebb/datasets/detail/text_file.hpp>
#include <ebb/datasets/detail/unicode.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/observer.hpp>
#include <ebb/tensor/creation.hpp>
#include <ebb/tensor/io/file_kind.hpp>
#include <ebb/tensor/io/files.hpp>
#include <map>

namespace ebb::datasets {

using namespace detail;

namespace {

size_t grid_column(const CsvContent& content, int64_t column) {
  check(column >= 0 && column < std::ssize(content.columns), content.context, "there is no column ", column, " among ",
        content.columns.size());
  return content.columns[static_cast<size_t>(column)];
}

CsvContent read_content(std::string_view op, const std::filesystem::path& path, const CsvOptions& options) {
  refuse_while_frozen(op);
  const std::string context = file_context(op, path);
  const std::string text = read_text(context, path, options.encoding, options.max_bytes);
  // Some kinds of file are text, and would pass for a table of one column.
  if (text.find_first_of("v/<{[") == 0 && describe_file(text)) refuse_file(context, text, "a table");
  return reading(context, [&] { return CsvContent::parse(context, text, options); });
}

/// Letters with digits. ">89" is rather a number that has gone wrong.
bool is_code(std::string_view cell) {
  const auto is_letter = [](unsigned char c) { return c >= 0x80 || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'); };
  return cell.find_first_of("0123456789") != std::string_view::npos && std::ranges::any_of(cell, is_letter);
}

/// Row by row, so that an error is the first in the file.
Tensor numbers_in(const CsvContent& content, std::span<const size_t> columns, DType dtype) {
  std::vector<NumberColumn> readers;
  for (const size_t column : columns) readers.emplace_back(content, column);
  Tensor result = empty({static_cast<int64_t>(content.grid.rows() - content.first_row), std::ssize(columns)}, {dtype});
  visit_dtype(dtype, [&]<class T>(T) {
    T* next = result.data<T>().data();
    for (size_t row = content.first_row; row < content.grid.rows(); ++row) {
      for (NumberColumn& reader : readers)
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
  if (content_->positions.count(name) == 1) return content_->positions.find(name)->second;
  const std::string plain = folded(name);
  const auto matches = [&](const std::string& own) {
    return folded(is_comment(own) ? own.substr(2) : own) == plain || folded(own) == plain;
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
  bool are_digits = true;  // all the numbers
  bool has_code = false;
  for (const size_t row : content_->data_rows()) {
    const std::string_view cell = content_->grid.cell(row, own);
    if (is_missing(cell)) continue;
    if (is_number(cell) || as_truth(cell)) {
      ++balance;
      are_digits = are_digits && is_digits(cell);
    } else {
      --balance;
      has_code = has_code || is_code(cell);
    }
  }
  return balance >= 0 && !(are_digits && has_code);
}

bool Table::is_time(int64_t column) const {
  const size_t own = grid_column(*content_, column);
  int64_t balance = 0;
  for (const size_t row : content_->data_rows()) {
    if (const std::string_view cell = content_->grid.cell(row, own); !is_missing(cell))
      balance += detail::is_time(cell) ? 1 : -1;
  }
  return balance > 0;
}

Tensor Table::times(int64_t column) const {
  return tensor(times_in(*content_, grid_column(*content_, column)), {DType::f64});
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
  std::vector<std::string> cells = texts(column);
  for (std::string& cell : cells) cell = composed(cell);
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
