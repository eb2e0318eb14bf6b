#include <algorithm>
#include <cmath>
#include <ebb/optim/detail/line_search.hpp>
#include <tuple>
#include <utility>

namespace ebb::detail {
namespace {

constexpr double kSufficientDecrease = 1e-4;
constexpr double kCurvature = 0.9;

/// The minimum within [least, most] of the cubic through two probes, or else the middle.
double cubic_minimum(const Probe& a, const Probe& b, double least, double most) {
  const auto& [left, right] = a.distance <= b.distance ? std::tie(a, b) : std::tie(b, a);
  const double bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.distance - b.distance);
  const double root = std::sqrt(bend * bend - a.slope * b.slope);
  const double minimum = right.distance - (right.distance - left.distance) *
                                              ((right.slope + root - bend) / (right.slope - left.slope + 2 * root));
  return std::isnan(minimum) ? (least + most) / 2 : std::min(std::max(minimum, least), most);
}

class Search {
 public:
  Search(const std::function<Probe(double)>& probe, const Probe& origin, const LineSearchLimits& limits)
      : probe_(probe), origin_(origin), limits_(limits) {}

  /// Goes further until a minimum is enclosed.
  Probe extend(double distance) {
    Probe previous = origin_;
    Probe current = probe_(distance);
    for (; iterations_ < limits_.iterations; ++iterations_) {
      if (!decreases(current) || (iterations_ > 1 && current.loss >= previous.loss)) return narrow(previous, current);
      if (is_flat(current)) return current;
      if (current.slope >= 0) return narrow(previous, current);
      const double least = current.distance + 0.01 * (current.distance - previous.distance);
      const double next = cubic_minimum(previous, current, least, 10 * current.distance);
      previous = std::exchange(current, probe_(next));
    }
    return origin_.loss <= current.loss ? origin_ : current;
  }

 private:
  bool decreases(const Probe& at) const {
    return at.loss <= origin_.loss + kSufficientDecrease * at.distance * origin_.slope;
  }
  bool is_flat(const Probe& at) const { return std::abs(at.slope) <= -kCurvature * origin_.slope; }

  Probe narrow(Probe best, Probe other) {
    if (other.loss < best.loss) std::swap(best, other);
    for (; iterations_ < limits_.iterations && std::abs(other.distance - best.distance) >= limits_.least_interval;
         ++iterations_) {
      Probe next = probe_(between(best, other));
      if (!decreases(next) || next.loss >= best.loss) {
        other = std::move(next);
        if (other.loss < best.loss) std::swap(best, other);
        continue;
      }
      if (is_flat(next)) return next;
      if (next.slope * (other.distance - best.distance) >= 0) other = best;
      best = std::move(next);
    }
    return best;
  }

  /// A guess may fall near an end of the interval, but not on it, and not twice in a row.
  double between(const Probe& a, const Probe& b) {
    const auto [low, high] = std::minmax(a.distance, b.distance);
    const double guess = cubic_minimum(a, b, low, high);
    const double margin = 0.1 * (high - low);
    const double room = std::min(high - guess, guess - low);
    const bool moves_in = room < margin && (was_near_end_ || room <= 0);
    was_near_end_ = room < margin && !moves_in;
    if (!moves_in) return guess;
    return high - guess < guess - low ? high - margin : low + margin;
  }

  const std::function<Probe(double)>& probe_;
  const Probe& origin_;
  LineSearchLimits limits_;
  int64_t iterations_ = 0;
  bool was_near_end_ = false;
};

}  // namespace

Probe search_strong_wolfe(const std::function<Probe(double)>& probe, const Probe& origin, double first_distance,
                          const LineSearchLimits& limits) {
  return Search(probe, origin, limits).extend(first_distance);
}

}  // namespace ebb::detail
