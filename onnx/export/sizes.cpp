#include <ebb/onnx/export/sizes.hpp>
#include <numeric>

namespace ebb::detail::onnx {
namespace {

/// Larger numbers are no sizes, and their products could overflow.
constexpr int64_t kLargestSize = int64_t{1} << 40;

template <class Function>
Series combined(const Series& a, const Series& b, const Function& function) {
  Series result(a.size());
  std::ranges::transform(a, b, result.begin(), function);
  return result;
}

Series less_multiple(const Series& a, int64_t factor, const Series& b) {
  return combined(a, b, [&](int64_t x, int64_t y) { return x - factor * y; });
}

Symbol line_of(const Symbol& x, Scalar slope, Scalar offset) {
  const Symbol scaled = slope.real() == 1 ? x : x * slope;
  return offset.real() == 0 ? scaled : scaled + offset;
}

/// The traces in which a series is smallest and largest.
template <class Number>
std::pair<size_t, size_t> ends_of(const std::vector<Number>& series) {
  const auto [low, high] = std::ranges::minmax_element(series);
  return {low - series.begin(), high - series.begin()};
}

/// y = slope x + offset, with whole numbers.
std::optional<std::pair<int64_t, int64_t>> line_through(const Series& x, const Series& y) {
  const auto [low, high] = ends_of(x);
  if (x[high] == x[low]) return {};
  const int64_t slope = (y[high] - y[low]) / (x[high] - x[low]);
  const Series offsets = less_multiple(y, slope, x);
  return is_fixed(offsets) ? std::optional(std::pair(slope, offsets[0])) : std::nullopt;
}

/// y = ⌊(slope x + offset) / divisor⌋
struct Staircase {
  int64_t slope, offset, divisor;
};

/// All that fit, but of each slope's offsets only the ends of the range.
std::vector<std::array<Staircase, 2>> staircases_through(const Series& x, const Series& y) {
  constexpr int64_t kLargestDivisor = 1024, kLargestForFractions = 20;
  const auto [low, high] = ends_of(x);
  const double rise = static_cast<double>(y[high] - y[low]) / static_cast<double>(x[high] - x[low]);
  std::vector<std::array<Staircase, 2>> all;
  for (int64_t divisor = 2; divisor <= kLargestDivisor; ++divisor) {
    const int64_t slope =
        divisor <= kLargestForFractions ? std::max(std::llround(rise * static_cast<double>(divisor)), 1LL) : 1;
    const Series least = combined(x, y, [&](int64_t a, int64_t b) { return b * divisor - slope * a; });
    const int64_t first = std::ranges::max(least);
    const int64_t last = std::ranges::min(least) + divisor - 1;
    if (first <= last && std::gcd(slope, divisor) == 1)
      all.push_back({{{slope, first, divisor}, {slope, last, divisor}}});
  }
  return all;
}

/// None unless the traces leave one choice. They need not tell a rounding to multiples of `height` from its neighbours,
/// nor rounding down or up from odd offsets.
std::optional<Staircase> staircase_through(const Series& x, const Series& y, int64_t height) {
  if (is_fixed(y) || std::ranges::min(y) < 0) return {};
  std::vector<std::array<Staircase, 2>> all = staircases_through(x, y);
  // Over a short range, 9/17 passes for a half. The traces must pin the simpler one down.
  if (!all.empty() && all[0][0].slope == 1 && all[0][0].offset == all[0][1].offset)
    std::erase_if(all, [](const auto& ends) { return ends[0].slope > 1; });
  if (all.size() > 1) std::erase_if(all, [&](const auto& ends) { return ends[0].divisor != std::abs(height); });
  if (all.size() != 1) return {};
  const auto [first, last] = all[0];
  // Where all quotients are exact, any offset fits.
  if (first.offset == last.offset || last.offset - first.offset == first.divisor - 1) return first;
  const bool rounds_down = first.offset <= 0 && last.offset >= 0;
  const bool rounds_up = first.offset < first.divisor && last.offset >= first.divisor - 1;
  if (rounds_down == rounds_up) return {};
  return Staircase{first.slope, rounds_up ? first.divisor - 1 : 0, first.divisor};
}

/// Divides the steps by their common factor, with their sign, and gives that.
int64_t divide_out_height(Series& steps) {
  int64_t height = 0;
  for (const int64_t step : steps) height = std::gcd(height, step);
  if (height == 0) return 1;
  if (std::ranges::max(steps) <= 0) height = -height;
  for (int64_t& step : steps) step /= height;
  return height;
}

struct Curve {
  double (*at)(double);
  Symbol (*of)(const Symbol&);
};

/// Those of means, of unbiased variances, and of the scales in attention.
constexpr std::array kCurves{
    Curve{[](double x) { return x; }, [](const Symbol& x) { return x; }},
    Curve{[](double x) { return 1 / x; }, [](const Symbol& x) { return 1 / x; }},
    Curve{[](double x) { return 1 / (x - 1); }, [](const Symbol& x) { return 1 / (x - 1); }},
    Curve{[](double x) { return std::sqrt(x); }, [](const Symbol& x) { return emit("Sqrt", {x}); }},
    Curve{[](double x) { return std::sqrt(x - 1); }, [](const Symbol& x) { return emit("Sqrt", {x - 1}); }},
    Curve{[](double x) { return 1 / std::sqrt(x); }, [](const Symbol& x) { return 1 / emit("Sqrt", {x}); }},
    Curve{[](double x) { return std::log(x); }, [](const Symbol& x) { return emit("Log", {x}); }},
};

/// Within the rounding of f32. A line through 0 comes first, since rounding cannot tilt that.
std::optional<std::pair<double, double>> line_near(const std::vector<double>& x, const std::vector<double>& y) {
  constexpr double kRounding = 4e-7;
  const auto [low, high] = ends_of(x);
  const double slope = (y[high] - y[low]) / (x[high] - x[low]);
  for (const auto& [a, b] : {std::pair(y[high] / x[high], 0.0), std::pair(slope, y[low] - slope * x[low])}) {
    bool fits = true;
    for (size_t i = 0; i < x.size(); ++i)
      fits = fits && std::isfinite(x[i]) && std::abs(a * x[i] + b - y[i]) <= kRounding * (std::abs(y[i]) + std::abs(b));
    if (fits) return std::pair(a, b);
  }
  return {};
}

}  // namespace

void SizeRules::learn(const Symbol& tensor, int64_t axis, const Series& sizes) {
  if (!is_plain(sizes)) axes_.push_back({tensor, axis, sizes});
}

bool SizeRules::is_plain(const Series& series) const {
  return is_fixed(series) || std::ranges::count(axes_, series, &Axis::sizes) > 0;
}

/// Of up to three axes, the simplest first.
std::vector<SizeRules::Term> SizeRules::terms() const {
  constexpr size_t kMostFactors = 3, kMostTerms = 5000;
  std::vector<Term> all;
  all.reserve(axes_.size());
  for (size_t i = 0; i < axes_.size(); ++i) all.push_back({{i}, axes_[i].sizes});
  for (size_t next = 0; next < all.size() && all[next].factors.size() < kMostFactors && all.size() < kMostTerms;
       ++next) {
    for (size_t i = all[next].factors.back(); i < axes_.size(); ++i) {
      Term term = all[next];
      if (std::ranges::max(term.values) > kLargestSize / std::ranges::max(axes_[i].sizes)) continue;
      term.factors.push_back(i);
      term.values = combined(term.values, axes_[i].sizes, std::multiplies());
      all.push_back(std::move(term));
    }
  }
  std::erase_if(all, [](const Term& term) { return is_fixed(term.values); });
  return all;
}

Symbol SizeRules::symbol_for(const Term& term) const {
  Symbol product;
  for (const size_t factor : term.factors) {
    const Symbol size = size_of(axes_[factor].tensor, axes_[factor].axis);
    product = product.exists() ? product * size : size;
  }
  return product;
}

std::optional<Symbol> SizeRules::try_linear(const Series& series) const {
  for (const Term& term : terms()) {
    if (const auto line = line_through(term.values, series))
      return line_of(symbol_for(term), line->first, line->second);
  }
  return {};
}

/// A line in one axis, plus or minus another. Or a quotient of two.
std::optional<Symbol> SizeRules::try_pair(const Series& series) const {
  for (const Axis& other : axes_) {
    const Symbol size = size_of(other.tensor, other.axis);
    for (const int64_t sign : {1, -1}) {
      if (const auto rest = try_linear(less_multiple(series, sign, other.sizes)))
        return sign > 0 ? *rest + size : *rest - size;
    }
    if (std::ranges::min(other.sizes) == 0 || std::ranges::max(series) > kLargestSize / std::ranges::max(other.sizes))
      continue;
    if (const auto whole = try_linear(combined(series, other.sizes, std::multiplies()))) return *whole / size;
  }
  return {};
}

/// A line that stops at a bound.
std::optional<Symbol> SizeRules::try_bounded(const Series& series) const {
  for (const bool is_upper : {true, false}) {
    const int64_t bound = is_upper ? std::ranges::max(series) : std::ranges::min(series);
    const auto free = std::ranges::find_if(series, [&](int64_t number) { return number != bound; }) - series.begin();
    for (const Axis& axis : axes_) {
      const int64_t offset = series[free] - axis.sizes[free];
      const auto at = [&](int64_t size, int64_t) {
        return is_upper ? std::min(size + offset, bound) : std::max(size + offset, bound);
      };
      if (combined(axis.sizes, series, at) == series)
        return emit(is_upper ? "Min" : "Max", {line_of(size_of(axis.tensor, axis.axis), 1, offset), bound});
    }
  }
  return {};
}

/// Steps of any height, plus or minus the axis itself. That takes in remainders, and padding to a multiple.
std::optional<Symbol> SizeRules::try_rounded(const Series& series) const {
  for (const int64_t sign : {0, 1, -1}) {
    for (const Term& term : terms()) {
      if (term.factors.size() > (sign == 0 ? 2 : 1)) break;
      Series steps = less_multiple(series, sign, term.values);
      const int64_t height = divide_out_height(steps);
      const std::optional<Staircase> stairs = staircase_through(term.values, steps, height);
      if (!stairs || (sign != 0 && stairs->slope != 1)) continue;
      const Symbol x = symbol_for(term);
      const Symbol rounded = line_of(line_of(x, stairs->slope, stairs->offset) / stairs->divisor, height, 0);
      return sign == 0 ? rounded : rounded + line_of(x, sign, 0);
    }
  }
  return {};
}

void SizeRules::note_turning_point(const Series& series) {
  constexpr int64_t kFarthest = 1024;
  for (const Axis& axis : axes_) {
    const auto line = line_through(axis.sizes, series);
    if (!line || line->first >= 0 || std::ranges::min(series) < 0 || line->second / -line->first > kFarthest) continue;
    turning_points_[axis.sizes] = line->second / -line->first;
    needs_more_traces_ = true;
  }
}

std::optional<Symbol> SizeRules::try_integer(const Series& series) {
  if (is_fixed(series)) return builder_.integers({series[0]});
  if (const auto axis = std::ranges::find(axes_, series, &Axis::sizes); axis != axes_.end())
    return size_of(axis->tensor, axis->axis);
  if (std::ranges::min(series) < -kLargestSize || std::ranges::max(series) > kLargestSize) return {};
  note_turning_point(series);
  if (const std::optional<Symbol> line = try_linear(series)) return line;
  needs_more_traces_ = true;
  for (const auto attempt : {&SizeRules::try_pair, &SizeRules::try_bounded, &SizeRules::try_rounded}) {
    if (const std::optional<Symbol> found = (this->*attempt)(series)) return found;
  }
  return {};
}

std::optional<Symbol> SizeRules::try_curve(const std::vector<double>& series) const {
  std::vector<double> x(series.size());
  for (const Term& term : terms()) {
    for (const Curve& curve : kCurves) {
      std::ranges::transform(term.values, x.begin(), [&](int64_t size) { return curve.at(static_cast<double>(size)); });
      if (const auto line = line_near(x, series))
        return line_of(curve.of(cast(symbol_for(term), DType::f64)), line->first, line->second);
    }
  }
  return {};
}

void SizeRules::give_up(const std::vector<double>& series) {
  constexpr size_t kMostShown = 5;
  needs_more_traces_ = true;
  std::string shown;
  for (size_t i = 0; i < std::min(series.size(), kMostShown); ++i) shown += text_of(i > 0 ? ", " : "", series[i]);
  refuse("it takes a number that was ", shown,
         " in different calls, and Ebb finds no rule for that, or more than one. ",
         "If it follows from the sizes, give larger examples; if it is state, pass it in as an input");
}

Symbol SizeRules::integer(const Series& series) {
  if (const std::optional<Symbol> found = try_integer(series)) return *found;
  give_up({series.begin(), series.end()});
}

Symbol SizeRules::real(const std::vector<double>& series) {
  const auto is_whole = [](double x) { return std::abs(x) <= kLargestSize && x == std::floor(x); };
  if (is_fixed(series)) return unsqueeze(builder_.number(series[0], DType::f64), {0});
  if (std::ranges::all_of(series, is_whole)) {
    if (const auto found = try_integer({series.begin(), series.end()})) return cast(*found, DType::f64);
  }
  needs_more_traces_ = true;
  if (const std::optional<Symbol> found = try_curve(series)) return *found;
  give_up(series);
}

Symbol SizeRules::integers(const std::vector<Series>& list) {
  Symbols parts;
  Integers fixed;
  for (const Series& series : list) {
    if (is_fixed(series)) {
      fixed.push_back(series[0]);
      continue;
    }
    if (!fixed.empty()) parts.push_back(builder_.integers(std::exchange(fixed, {})));
    parts.push_back(integer(series));
  }
  if (!fixed.empty() || parts.empty()) parts.push_back(builder_.integers(fixed));
  return concat(parts, 0);
}

}  // namespace ebb::detail::onnx
