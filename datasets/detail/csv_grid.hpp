#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ebb::detail {

/// The rows of a CSV text that have any value, cut into cells. Rows may differ in length.
class CsvGrid {
 public:
  /// `first_line` is the number of the text's first line. It stops at a misplaced quote. `blanks` count as empty.
  CsvGrid(std::string_view text, char separator, int64_t first_line, std::vector<std::string> blanks = {});

  size_t rows() const { return lines_.size(); }
  size_t width(size_t row) const { return first_cells_[row + 1] - first_cells_[row]; }
  /// Empty past the row's end.
  std::string_view cell(size_t row, size_t column) const;
  int64_t line(size_t row) const { return lines_[row]; }
  /// The width that most rows have. Of two, the later row's.
  size_t usual_width() const;

  struct Place {
    int64_t line;
    size_t column;
  };
  const std::optional<Place>& misplaced_quote() const { return misplaced_quote_; }

 private:
  void add_cell(std::string_view cell);
  void end_row();
  size_t cells() const { return starts_.size() - 1; }

  std::vector<std::string> blanks_;
  bool row_has_gap_ = false;  // a missing value that was written down
  std::string text_;
  std::vector<size_t> starts_{0};       // of each cell in text_
  std::vector<size_t> first_cells_{0};  // of each row
  std::vector<int64_t> lines_;
  std::optional<int64_t> row_line_;  // where the row under way began
  std::optional<Place> misplaced_quote_;
};

/// Takes the first line off `text`, with its LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

/// The one that cuts most of the first rows alike.
char find_separator(std::string_view text);

}  // namespace ebb::detail
