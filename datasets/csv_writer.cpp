#include <csv.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ebb/datasets/csv.hpp>
#include <ebb/datasets/detail/csv_column.hpp>
#include <ebb/datasets/detail/csv_guard.hpp>
#include <ebb/datasets/detail/csv_numbers.hpp>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/io/atomic_file.hpp>

namespace ebb::datasets {

using namespace detail;

namespace {

void append_text(std::string& line, std::string_view cell) {
  const std::string text = guard_formulas(cell);
  const size_t start = line.size();
  line.resize(start + csv_write(nullptr, 0, text.data(), text.size()));
  csv_write(&line[start], line.size() - start, text.data(), text.size());
}

/// One column, ready to be written cell by cell.
class ColumnWriter {
 public:
  explicit ColumnWriter(const std::vector<std::string>& texts) : texts_(&texts) {}
  explicit ColumnWriter(const Tensor& numbers) {
    const DType dtype = is_floating_point(numbers.dtype()) ? widened(numbers.dtype()) : DType::i64;
    numbers_ = numbers.detach().to(Device::cpu).to(dtype).contiguous();
  }

  size_t size() const { return texts_ != nullptr ? texts_->size() : static_cast<size_t>(numbers_.numel()); }

  void append(std::string& line, size_t row) const {
    if (texts_ != nullptr) return append_text(line, (*texts_)[row]);
    std::array<char, 32> digits{};
    const auto write = [&](auto value) {
      line.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
    };
    if (numbers_.dtype() == DType::i64) return write(numbers_.data<int64_t>()[row]);
    numbers_.dtype() == DType::f32 ? write(numbers_.data<float>()[row]) : write(numbers_.data<double>()[row]);
  }

 private:
  const std::vector<std::string>* texts_ = nullptr;
  Tensor numbers_;
};

void write_columns(const std::string& context, const std::filesystem::path& path, const std::vector<std::string>& names,
                   const std::vector<ColumnWriter>& columns) {
  check(!columns.empty(), context, "there are no columns");
  for (const ColumnWriter& column : columns)
    check(column.size() == columns[0].size(), context, "one column has ", columns[0].size(), " rows, and another ",
          column.size());
  AtomicFile file(context, path);
  const auto write_row = [&](const auto& append) {
    std::string line;
    for (size_t i = 0; i < columns.size(); ++i) {
      append(line, i);
      line += i + 1 < columns.size() ? ',' : '\n';
    }
    file.write(line.data(), std::ssize(line));
  };
  if (!names.empty()) write_row([&](std::string& line, size_t i) { append_text(line, names[i]); });
  for (size_t row = 0; row < columns[0].size(); ++row)
    write_row([&](std::string& line, size_t i) { columns[i].append(line, row); });
  file.commit();
}

std::vector<std::string> written_cells(const Table& table, const CsvContent& content, size_t index) {
  const size_t column = content.columns[index];
  const bool is_numeric = table.is_numeric(static_cast<int64_t>(index));
  const NumberColumn numbers(content, column);
  std::vector<std::string> cells;
  for (const size_t row : content.data_rows()) {
    std::string& cell = cells.emplace_back(content.grid.written(row, column));
    if (!is_numeric || !numbers.has_decimal_comma(cell)) continue;
    std::erase(cell, '.');
    std::ranges::replace(cell, ',', '.');
  }
  return cells;
}

}  // namespace

void save_table(const std::filesystem::path& path, const Table& table, const std::vector<CsvColumn>& further) {
  std::vector<CsvColumn> columns;
  for (const std::string& name : table.columns())
    columns.push_back({name, written_cells(table, *table.content_, columns.size())});
  columns.insert(columns.end(), further.begin(), further.end());
  save_table(path, columns);
}

void save_table(const std::filesystem::path& path, const std::vector<CsvColumn>& columns) {
  const std::string context = file_context("save_table", path);
  std::vector<std::string> names;
  std::vector<ColumnWriter> writers;
  for (const CsvColumn& column : columns) {
    const Tensor* numbers = std::get_if<Tensor>(&column.values);
    check(numbers == nullptr || numbers->dim() == 1, context, "the column \"", column.name, "\" must be a vector");
    names.push_back(column.name);
    std::visit([&](const auto& values) { writers.emplace_back(values); }, column.values);
  }
  write_columns(context, path, names, writers);
}

void save_csv(const std::filesystem::path& path, const Tensor& values, const SaveCsvOptions& options) {
  const std::string context = file_context("save_csv", path);
  const Tensor matrix = values.dim() == 1 ? values.unsqueeze(1) : values;
  check(matrix.dim() == 2, context, "expected a matrix or a vector, got shape ", values.shape());
  check(options.columns.empty() || std::ssize(options.columns) == matrix.size(1), context, "got ",
        options.columns.size(), " names for ", matrix.size(1), " columns");
  std::vector<ColumnWriter> writers;
  writers.reserve(static_cast<size_t>(matrix.size(1)));
  for (int64_t column = 0; column < matrix.size(1); ++column) writers.emplace_back(matrix.select(1, column));
  write_columns(context, path, options.columns, writers);
}

}  // namespace ebb::datasets
