#pragma once

#include <ebb/tensor/tensor.hpp>
#include <filesystem>
#include <string>
#include <variant>

namespace ebb::detail {
struct CsvContent;
}

namespace ebb::datasets {

/// What is left unset is found from the file. Where the file is ambiguous, the error names the option to set.
struct CsvOptions {
  /// A comma, semicolon, tab, bar or spaces, unless it is given. ' ' stands for any run of spaces and tabs.
  std::optional<char> separator{};
  /// '.' or ','.
  std::optional<char> decimal{};
  /// Whether the first row names the columns.
  std::optional<bool> header{};
  /// The lines above the header, or above the data if there is none.
  std::optional<int64_t> skip_lines{};
  /// Further texts that stand for an empty cell, such as "?".
  std::vector<std::string> na_values{};
  /// A name that iconv knows, such as "UTF-16" or "WINDOWS-1252".
  std::string encoding = "UTF-8";
  /// A larger file is refused, and so is one that unpacks to more.
  int64_t max_bytes = int64_t{1} << 30;
  /// Whether 01/02/2024 is the first of February.
  std::optional<bool> day_first{};
};

/// One column for save_table().
struct CsvColumn {
  std::string name;
  /// A vector of numbers, or texts.
  std::variant<Tensor, std::vector<std::string>> values;
};

/// The cells of a CSV file. Its errors name the line and the column.
class Table {
 public:
  /// The header's names, or else "1", "2" and so on.
  const std::vector<std::string>& columns() const;
  /// The position of a name. If none is spelled just so, letter case does not count.
  int64_t column(const std::string& name) const;
  /// The number of rows.
  int64_t size() const;
  /// Where a row starts in the file, from 1.
  int64_t line_of(int64_t row) const;

  /// Whether at least half of a column's values are numbers. Codes are not, as in 113803 beside "A/5 21171".
  bool is_numeric(int64_t column) const;
  /// [rows]. A missing cell is NaN, or for an integer dtype an error. Text is an error.
  [[nodiscard]] Tensor numbers(int64_t column, DType dtype = DType::f32) const;
  /// Whether most of a column's values are dates or times.
  bool is_time(int64_t column) const;
  /// f64 [rows]: seconds since 1970 in UTC, or for a time of day alone since midnight. A missing cell is NaN.
  [[nodiscard]] Tensor times(int64_t column) const;
  /// Each cell without the spaces around it.
  std::vector<std::string> texts(int64_t column) const;

  /// What labels() gives.
  struct Labels {
    /// i64 [rows], with -1 for an empty cell.
    Tensor indices;
    std::vector<std::string> classes;
  };
  /// The column's distinct texts in sorted order, and each row's among them.
  Labels labels(int64_t column) const;

 private:
  friend Table load_table(const std::filesystem::path& path, const CsvOptions& options);
  friend void save_table(const std::filesystem::path& path, const Table& table, const std::vector<CsvColumn>& further);
  explicit Table(std::shared_ptr<const detail::CsvContent> content) : content_(std::move(content)) {}

  std::shared_ptr<const detail::CsvContent> content_;
};

/// Reads a CSV file or a pipe, gzipped or not. docs/tables.md has the rules.
Table load_table(const std::filesystem::path& path, const CsvOptions& options = {});

/// A file of numbers alone, as [rows, columns].
[[nodiscard]] Tensor load_csv(const std::filesystem::path& path, DType dtype, const CsvOptions& options = {});
[[nodiscard]] inline Tensor load_csv(const std::filesystem::path& path, const CsvOptions& options = {}) {
  return load_csv(path, DType::f32, options);
}

/// Writes UTF-8 with commas and a header. Numbers read back exactly. Text that a spreadsheet would take for a formula
/// gets an apostrophe in front, which load_table() takes off again.
void save_table(const std::filesystem::path& path, const std::vector<CsvColumn>& columns);
/// The cells of `table` as they were written, and then further columns. Only a decimal comma becomes a point.
void save_table(const std::filesystem::path& path, const Table& table, const std::vector<CsvColumn>& further);

/// For save_csv().
struct SaveCsvOptions {
  /// The header. By default there is none.
  std::vector<std::string> columns{};
};

/// The same for a matrix, or for a vector as one column.
void save_csv(const std::filesystem::path& path, const Tensor& values, const SaveCsvOptions& options = {});

}  // namespace ebb::datasets
