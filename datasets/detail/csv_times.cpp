#include <array>
#include <charconv>
#include <chrono>
#include <clocale>
#include <cstring>
#include <ctime>
#include <ebb/datasets/detail/csv_times.hpp>
#include <string>

namespace ebb::detail {
namespace {

enum class Order : uint8_t { plain, day_first, month_first };

struct DateFormat {
  const char* pattern;
  Order order = Order::plain;
};

// In these, a space stands for any spaces, and %b for a month's English name, short or long.
constexpr auto kDates = std::to_array<DateFormat>({
    {"%Y-%m-%d"},
    {"%Y/%m/%d"},
    {"%Y.%m.%d"},
    {"%d.%m.%Y"},
    {"%d.%m.%y"},
    {"%d/%m/%Y", Order::day_first},
    {"%d-%m-%Y", Order::day_first},
    {"%d/%m/%y", Order::day_first},
    {"%d-%m-%y", Order::day_first},
    {"%m/%d/%Y", Order::month_first},
    {"%m-%d-%Y", Order::month_first},
    {"%m/%d/%y", Order::month_first},
    {"%m-%d-%y", Order::month_first},
    {"%d %b %Y"},
    {"%d-%b-%Y"},
    {"%d-%b-%y"},
    {"%b %d, %Y"},
    {"%b %d %Y"},
    {"%Y-%m"},
    {"%b %Y"},
    {"%b-%Y"},
});

/// Takes one part of a cell after the other.
class TimeReader {
 public:
  explicit TimeReader(const std::string& cell) : next_(cell.c_str()) {}

  std::optional<double> read(const DateFormat* format) {
    double seconds = 0;
    if (format != nullptr) {
      if (take("%a")) take(",");
      const std::optional<double> midnight = date(format->pattern);
      if (!midnight || *next_ == 0) return midnight;
      if (!take("T") && !take(",") && *next_ != ' ') return {};
      seconds = *midnight;
    }
    const std::optional<double> time = time_of_day();
    if (!time) return {};
    if (!take(" UTC")) take(" GMT");
    const auto offset = static_cast<double>(take(" %z") ? fields_.tm_gmtoff : 0);
    return *next_ == 0 ? std::optional(seconds + *time - offset) : std::nullopt;
  }

 private:
  bool take(const char* pattern) {
    static const locale_t english = newlocale(LC_ALL_MASK, "C", nullptr);  // NOLINT(misc-misplaced-const)
    fields_ = {};
    fields_.tm_mday = 1;
    const char* end = strptime_l(next_, pattern, &fields_, english);
    if (end != nullptr) next_ = end;
    return end != nullptr;
  }

  std::optional<double> date(const char* pattern) {
    using namespace std::chrono;
    const char* start = next_;
    if (!take(pattern)) return {};
    const int number = fields_.tm_year + 1900;
    const year_month_day day_of_year = year(number) / (fields_.tm_mon + 1) / fields_.tm_mday;
    // %Y also takes fewer digits than four, and %y one. A version such as 1.2.10 is no date.
    const bool is_version = std::strcmp(pattern, "%d.%m.%y") == 0 && next_ - start != 8;
    const bool is_year_and_month = std::strcmp(pattern, "%Y-%m") == 0;
    if (number < 1000 || number > (is_year_and_month ? 2100 : 9999) || is_version || !day_of_year.ok()) return {};
    return duration<double>(sys_days(day_of_year).time_since_epoch()).count();
  }

  std::optional<double> time_of_day() {
    if (!take(" %H:%M")) return {};
    int hour = fields_.tm_hour;
    double seconds = 60 * fields_.tm_min;
    const bool has_seconds = take(":%S");
    if (has_seconds) seconds += fields_.tm_sec;
    if (double fraction = 0; has_seconds && *next_ == '.') {
      next_ = std::from_chars(next_, next_ + std::strlen(next_), fraction, std::chars_format::fixed).ptr;
      seconds += fraction;
    }
    const bool is_afternoon = std::strpbrk(next_, "Pp") != nullptr;
    if (hour <= 12 && take(" %p")) hour = hour % 12 + (is_afternoon ? 12 : 0);
    return 3600 * hour + seconds;
  }

  const char* next_;
  std::tm fields_{};
};

}  // namespace

std::optional<double> parse_time(std::string_view cell, bool day_first) {
  constexpr size_t kLongest = 64;
  if (cell.size() > kLongest || cell.find_first_of("0123456789") == std::string_view::npos ||
      cell.find_first_of("-/.: ") == std::string_view::npos)
    return {};
  const std::string text(cell);
  for (const DateFormat& format : kDates) {
    if (format.order == (day_first ? Order::month_first : Order::day_first)) continue;
    if (const std::optional<double> seconds = TimeReader(text).read(&format)) return seconds;
  }
  return TimeReader(text).read(nullptr);
}

}  // namespace ebb::detail
