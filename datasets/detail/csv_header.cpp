#include <algorithm>
#include <ebb/datasets/detail/csv_header.hpp>
#include <ebb/datasets/detail/csv_numbers.hpp>
#include <ebb/tensor/detail/check.hpp>
#include <set>

namespace ebb::detail {
namespace {

/// What a row has in the columns that hold numbers further down.
struct Profile {
  size_t filled = 0;  // of all columns
  size_t numbers = 0;
  size_t texts = 0;
};

/// Tells the title, the header and the data apart.
class HeaderFinder {
 public:
  HeaderFinder(const CsvContent& content, bool may_have_header)
      : content_(content),
        grid_(content.grid),
        width_(grid_.usual_width()),
        is_numeric_(width_),
        may_have_header_(may_have_header) {
    std::vector<Votes> votes = votes_of_later_rows();
    add_earlier_numbers(votes);
    for (size_t column = 0; column < width_; ++column) {
      is_numeric_[column] = votes[column].numbers > 0 && votes[column].numbers >= votes[column].texts;
      used_ += votes[column].is_used ? 1 : 0;
    }
    has_numbers_ = std::ranges::count(is_numeric_, true) > 0;
  }

  /// The header or the first row of data.
  size_t first_after_title() const {
    size_t row = 0;
    while (row + 1 < grid_.rows() && is_title(row)) ++row;
    // Notes of several cells, such as "Exported:, 2024", count as a title only above an unmistakable header.
    constexpr size_t kLongestTitle = 50;
    for (size_t below = row; may_have_header_ && below + 1 < std::min(grid_.rows(), kLongestTitle); ++below) {
      if (is_number(grid_.cell(below, 0))) break;
      const Profile own = profile(below);
      if (own.filled < used_ || grid_.width(below) < width_) continue;
      const bool follows_header = is_header_like(row) && grid_.cell(row, 0).empty();  // with pandas's unnamed index
      return is_header_like(below) && has_distinct_cells(below) && !follows_header ? below : row;
    }
    return row;
  }

  bool is_header(size_t row) const {
    if (!has_numbers_) return true;
    const Profile own = profile(row);
    const bool is_mixed = own.numbers > 0 && own.texts > 0;
    check(!is_mixed && !counts_columns(row), content_.context, "line ", grid_.line(row),
          " could be a header or data; set the option header to true or false");
    return own.texts > 0;
  }

 private:
  static constexpr size_t kSampledRows = 1000;

  struct Votes {
    int numbers = 0;
    int texts = 0;
    bool is_used = false;
  };

  /// For each column. The later half is clear of any title.
  std::vector<Votes> votes_of_later_rows() const {
    std::vector<Votes> votes(width_);
    const size_t first = grid_.rows() / 2;
    for (size_t row = first; row < std::min(first + kSampledRows, grid_.rows()); ++row) {
      for (size_t column = 0; column < std::min(width_, grid_.width(row)); ++column) {
        const std::string_view cell = grid_.cell(row, column);
        votes[column].is_used |= !cell.empty();
        if (!is_missing(cell) && !as_truth(cell)) ++(is_number(cell) ? votes[column].numbers : votes[column].texts);
      }
    }
    return votes;
  }

  /// A column that has only gaps down there goes by its earlier cells.
  void add_earlier_numbers(std::vector<Votes>& votes) const {
    for (size_t row = 0; row < std::min(grid_.rows() / 2, kSampledRows); ++row) {
      for (size_t column = 0; column < std::min(width_, grid_.width(row)); ++column) {
        Votes& own = votes[column];
        if (own.texts == 0 && own.numbers == 0 && is_number(grid_.cell(row, column))) own.numbers = 1;
      }
    }
  }

  Profile profile(size_t row) const {
    Profile own;
    for (size_t column = 0; column < grid_.width(row); ++column) {
      const std::string_view cell = grid_.cell(row, column);
      own.filled += cell.empty() ? 0 : 1;
      if (column < width_ && is_numeric_[column] && !is_missing(cell)) ++(is_number(cell) ? own.numbers : own.texts);
    }
    return own;
  }

  bool is_header_like(size_t row) const {
    const Profile own = profile(row);
    return own.texts > 0 && own.numbers == 0;
  }

  /// Unlike a row of "?".
  bool has_distinct_cells(size_t row) const {
    std::set<std::string_view> cells;
    for (size_t column = 0; column < width_; ++column) {
      if (is_numeric_[column] && !cells.insert(grid_.cell(row, column)).second) return false;
    }
    return true;
  }

  /// One cell of text, which cannot be a row of the table.
  bool is_title(size_t row) const {
    const Profile own = profile(row);
    if (own.filled > 1 || own.numbers > 0 || is_missing(grid_.cell(row, 0))) return false;
    if (used_ == 1) return is_header_like(row + 1) && grid_.line(row + 1) > grid_.line(row) + 1;
    return grid_.width(row) < width_ || own.texts > 0 ||
           (may_have_header_ && (!has_numbers_ || is_header_like(row + 1)));
  }

  /// "0,1,2" above fractions, as pandas heads columns that have no names.
  bool counts_columns(size_t row) const {
    if (width_ < 2 || row + 1 == grid_.rows()) return false;
    const size_t first = grid_.cell(row, 0).empty() ? 1 : 0;
    for (size_t column = first; column < width_; ++column) {
      const bool has_fraction = grid_.cell(row + 1, column).find_first_of(".,") != std::string_view::npos;
      if (grid_.cell(row, column) != std::to_string(column - first) || !has_fraction) return false;
    }
    return true;
  }

  const CsvContent& content_;
  const CsvGrid& grid_;
  size_t width_;
  std::vector<bool> is_numeric_;
  bool may_have_header_;
  size_t used_ = 0;  // columns with any value
  bool has_numbers_ = false;
};

}  // namespace

TableStart find_table_start(const CsvContent& content, const datasets::CsvOptions& options) {
  const HeaderFinder finder(content, options.header.value_or(true));
  const size_t row = options.skip_lines ? 0 : finder.first_after_title();
  return {row, options.header ? *options.header : finder.is_header(row)};
}

}  // namespace ebb::detail
