#include <algorithm>
#include <charconv>
#include <ebb/datasets/detail/csv_header.hpp>
#include <ebb/datasets/detail/csv_numbers.hpp>
#include <ebb/datasets/detail/csv_times.hpp>
#include <ebb/tensor/core/check.hpp>
#include <functional>
#include <set>

namespace ebb::detail {
namespace {

enum class Kind : uint8_t { text, number, time };

Kind kind_of(std::string_view cell) {
  if (is_number(cell) || as_truth(cell)) return Kind::number;
  return is_time(cell) ? Kind::time : Kind::text;
}

bool is_formatted(std::string_view cell) { return cell.ends_with('%') || as_truth(cell) || !currency_of(cell).empty(); }

/// What a row has in the columns that hold numbers or times further down.
struct Profile {
  size_t filled = 0;  // of all columns
  size_t values = 0;  // of their column's kind
  size_t texts = 0;
  size_t oddities = 0;  // such as "25%" or "True" above plain numbers
};

/// Tells the title, the header and the data apart.
class HeaderFinder {
 public:
  HeaderFinder(const CsvContent& content, bool may_have_header)
      : content_(content),
        grid_(content.grid),
        width_(grid_.usual_width()),
        kinds_(width_),
        may_have_header_(may_have_header) {
    std::vector<Votes> votes = votes_of_later_rows();
    add_earlier_numbers(votes);
    for (size_t column = 0; column < width_; ++column) {
      kinds_[column] = votes[column].winner();
      has_values_ |= kinds_[column] != Kind::text;
      used_ += votes[column].is_used ? 1 : 0;
    }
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
      if (below == row || follows_header || !is_header_like(below) || !has_distinct_cells(below)) return row;
      check(profile(row).filled < 2 || profile(row).texts < own.texts, content_.context, "line ", grid_.line(row),
            " or line ", grid_.line(below), " could be the header; set the option skip_lines");
      return below;
    }
    return row;
  }

  bool is_header(size_t row) const {
    if (!has_values_) return true;
    const Profile own = profile(row);
    if (own.texts > 0 && own.values == 0) return true;
    const std::vector<int64_t> numbers = own.texts == 0 ? whole_numbers_in(row) : std::vector<int64_t>();
    const bool is_numbering = counts_columns(row, numbers);
    if ((is_numbering || own.values == 0) && has_index_below(row)) return true;
    const bool lacks_values = own.values == 0 && row + 1 < grid_.rows() && (own.oddities > 0 || has_only_texts(row));
    check(own.texts == 0 && !lacks_values && !is_numbering && !names_years(row, numbers) &&
              !heads_fractions(row, numbers),
          content_.context, "line ", grid_.line(row),
          " could be a header or data; set the option header to true or false");
    return false;
  }

 private:
  static constexpr size_t kSampledRows = 1000;

  struct Votes {
    void add(Kind kind) {
      texts += kind == Kind::text ? 1 : 0;
      numbers += kind == Kind::number ? 1 : 0;
      times += kind == Kind::time ? 1 : 0;
    }
    Kind winner() const {
      if (std::max(numbers, times) < std::max(texts, 1)) return Kind::text;
      return numbers >= times ? Kind::number : Kind::time;
    }

    int numbers = 0;
    int times = 0;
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
        if (!is_missing(cell)) votes[column].add(kind_of(cell));
      }
    }
    return votes;
  }

  /// A column that has only gaps down there goes by its earlier cells.
  void add_earlier_numbers(std::vector<Votes>& votes) const {
    for (size_t row = 0; row < std::min(grid_.rows() / 2, kSampledRows); ++row) {
      for (size_t column = 0; column < std::min(width_, grid_.width(row)); ++column) {
        Votes& own = votes[column];
        if (own.texts + own.numbers + own.times == 0 && is_number(grid_.cell(row, column))) own.numbers = 1;
      }
    }
  }

  Profile profile(size_t row) const {
    Profile own;
    for (size_t column = 0; column < grid_.width(row); ++column) {
      const std::string_view cell = grid_.cell(row, column);
      own.filled += cell.empty() ? 0 : 1;
      if (column >= width_ || kinds_[column] == Kind::text || is_missing(cell)) continue;
      if (kind_of(cell) != kinds_[column]) {
        ++own.texts;
      } else {
        ++(is_formatted(cell) && all_below(row, column, std::not_fn(is_formatted)) ? own.oddities : own.values);
      }
    }
    return own;
  }

  bool is_header_like(size_t row) const {
    const Profile own = profile(row);
    return own.texts > 0 && own.values == 0;
  }

  /// As a header has, whose columns of numbers have no names.
  bool has_only_texts(size_t row) const {
    for (size_t column = 0; column < width_; ++column) {
      if (kinds_[column] != Kind::text && !grid_.cell(row, column).empty()) return false;
    }
    return profile(row).filled > 0;
  }

  /// Unlike a row of "?".
  bool has_distinct_cells(size_t row) const {
    std::set<std::string_view> cells;
    for (size_t column = 0; column < width_; ++column) {
      if (kinds_[column] != Kind::text && !cells.insert(grid_.cell(row, column)).second) return false;
    }
    return true;
  }

  /// One cell of text, which cannot be a row of the table.
  bool is_title(size_t row) const {
    const Profile own = profile(row);
    // Spaces cut a title into as many cells as it has words.
    if (content_.separator == ' ' && grid_.width(row) != width_ && std::ranges::count(kinds_, Kind::text) == 0)
      return kind_of(grid_.cell(row, 0)) == Kind::text && !is_missing(grid_.cell(row, 0));
    if (own.filled > 1 || own.values + own.oddities > 0 || is_missing(grid_.cell(row, 0))) return false;
    if (used_ == 1)
      return is_header_like(row + 1) && (grid_.line(row + 1) > grid_.line(row) + 1 || is_comment(grid_.cell(row, 0)));
    return grid_.width(row) < width_ || own.texts > 0 ||
           (may_have_header_ && (!has_values_ || is_header_like(row + 1)));
  }

  // A row without text above the numbers is data, unless its numbers look like names in one of three ways.

  /// A row's numbers, if all are plain digits, and else none.
  std::vector<int64_t> whole_numbers_in(size_t row) const {
    std::vector<int64_t> numbers;
    for (size_t column = 0; row < grid_.rows() && column < grid_.width(row); ++column) {
      const std::string_view cell = grid_.cell(row, column);
      if (!is_number(cell)) continue;
      if (!is_digits(cell)) return {};
      std::from_chars(cell.data(), cell.data() + cell.size(), numbers.emplace_back(INT64_MAX));
    }
    return numbers;
  }

  /// Whether all of a column's cells below `row` are missing or pass the test.
  template <class Test>
  bool all_below(size_t row, size_t column, const Test& test) const {
    for (size_t below = row + 1; below < std::min(row + kSampledRows, grid_.rows()); ++below) {
      if (const std::string_view cell = grid_.cell(below, column); !is_missing(cell) && !test(cell)) return false;
    }
    return true;
  }

  static bool has_fraction(std::string_view cell) { return cell.find_first_of(".,") != std::string_view::npos; }

  static bool count_from(const std::vector<int64_t>& numbers, int64_t first) {
    return !numbers.empty() && std::ranges::all_of(numbers, [&](int64_t number) { return number == first++; });
  }

  /// 0, 1, 2, as pandas heads the columns that have no names. A next row that goes on counting makes it data.
  bool counts_columns(size_t row, const std::vector<int64_t>& numbers) const {
    if (row + 1 == grid_.rows() || !count_from(numbers, 0)) return false;
    if (grid_.cell(row, 0).empty()) return true;
    if (count_from(whole_numbers_in(row + 1), std::ssize(numbers))) return false;
    return width_ == 1 ? all_below(row, 0, has_fraction) : numbers.size() >= std::min<size_t>(width_, 3);
  }

  /// pandas leaves the cell above its index empty.
  bool has_index_below(size_t row) const {
    return row + 1 < grid_.rows() && grid_.cell(row, 0).empty() && grid_.cell(row + 1, 0) == "0";
  }

  /// Distinct years above other things.
  bool names_years(size_t row, const std::vector<int64_t>& numbers) const {
    const auto is_year = [](std::string_view cell) {
      return cell.size() == 4 && is_digits(cell) && cell >= "1900" && cell <= "2100";
    };
    size_t years = 0;
    bool are_all_years = true;
    for (size_t column = 0; column < width_ && !numbers.empty(); ++column) {
      if (!is_year(grid_.cell(row, column))) continue;
      ++years;
      are_all_years = are_all_years && all_below(row, column, is_year);
    }
    return years == numbers.size() && !are_all_years && std::set(numbers.begin(), numbers.end()).size() == years;
  }

  /// Rising whole numbers, such as wavelengths, above two or more columns that hold nothing but fractions.
  bool heads_fractions(size_t row, const std::vector<int64_t>& numbers) const {
    constexpr size_t kEnoughRows = 3;
    if (row + kEnoughRows >= grid_.rows() || std::ranges::adjacent_find(numbers, std::greater_equal()) != numbers.end())
      return false;
    size_t columns = 0;
    for (size_t column = 0; column < width_ && !numbers.empty(); ++column)
      columns += is_digits(grid_.cell(row, column)) && all_below(row, column, has_fraction) ? 1 : 0;
    return columns >= 2;
  }

  const CsvContent& content_;
  const CsvGrid& grid_;
  size_t width_;
  std::vector<Kind> kinds_;  // of the columns
  bool may_have_header_;
  size_t used_ = 0;  // columns with any value
  bool has_values_ = false;
};

}  // namespace

TableStart find_table_start(const CsvContent& content, const datasets::CsvOptions& options) {
  const HeaderFinder finder(content, options.header.value_or(true));
  const size_t row = options.skip_lines ? 0 : finder.first_after_title();
  return {row, options.header ? *options.header : finder.is_header(row)};
}

}  // namespace ebb::detail
