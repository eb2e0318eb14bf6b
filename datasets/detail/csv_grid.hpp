#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ebb::detail {

/// How a text is cut into cells.
struct CsvDialect {
  char separator;
  /// Any run of spaces and tabs is one separator.
  bool merges_spaces = false;
  /// Lines that start with "# " and cannot be rows are passed over.
  bool has_comments = false;
};

/// The rows of a CSV text that have any text, cut into cells. Rows may differ in length.
class CsvGrid {
 public:
  /// `first_line` is the number of the text's first line. It stops at a misplaced quote. `blanks` count as empty.
  CsvGrid(std::string_view text, CsvDialect dialect, int64_t first_line = 1, std::vector<std::string> blanks = {});

  size_t rows() const { return lines_.size(); }
  size_t width(size_t row) const { return first_cells_[row + 1] - first_cells_[row]; }
  /// Empty past the row's end.
  std::string_view cell(size_t row, size_t column) const;
  /// The same, but one of the `blanks` stays what it is.
  std::string_view written(size_t row, size_t column) const;
  int64_t line(size_t row) const { return lines_[row]; }
  /// The width that most rows have. Of two, the later row's.
  size_t usual_width() const;
  bool is_rectangular() const;

  /// Puts the rows of `columns` or more empty cells below the first `rows_above` back, with a width of 0. Those at the
  /// end stay out, unless they have quotes: a spreadsheet leaves such rows where cells were once used.
  void restore_empty_rows(size_t rows_above, size_t columns);

  struct Place {
    int64_t line;
    size_t column;
  };
  const std::optional<Place>& misplaced_quote() const { return misplaced_quote_; }

 private:
  struct EmptyRow {
    size_t rows_above;
    int64_t line;
    size_t width;
    bool has_quotes;
  };

  /// Null for a cell without text or quotes.
  void add_cell(const char* text, size_t size);
  void end_row();
  size_t cells() const { return starts_.size() - 1; }

  CsvDialect dialect_;
  std::vector<std::string> blanks_;
  std::string text_;
  std::vector<size_t> starts_{0};       // of each cell in text_
  std::vector<size_t> first_cells_{0};  // of each row
  std::vector<int64_t> lines_;
  std::vector<EmptyRow> empty_rows_;
  std::optional<int64_t> row_line_;  // where the row under way began
  bool row_has_quotes_ = false;
  std::optional<Place> misplaced_quote_;
};

/// Takes the first line off `text`, with its LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

/// As np.savetxt writes its header and footer.
inline bool is_comment(std::string_view text) { return text.starts_with("# "); }

}  // namespace ebb::detail
