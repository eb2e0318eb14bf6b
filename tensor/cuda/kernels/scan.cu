// Each member of a team folds its own stretch of a line, learns what comes before it, and goes through it again.

#include <algorithm>
#include <cmath>
#include <ebb/tensor/core/lines.hpp>
#include <ebb/tensor/cuda/kernels.hpp>
#include <ebb/tensor/cuda/kernels/elements.cuh>
#include <ebb/tensor/cuda/kernels/team.cuh>

namespace ebb::detail::cuda {
namespace {

/// What a stretch does to the running total. V is double, or uint64_t so that it wraps around.
template <class V>
struct Affine {
  /// A term of 0 stays out, so that an infinite factor does not make NaN of it.
  __device__ Affine then(const Affine& next) const {
    Affine both{next.factor * factor, term == 0 ? next.term : next.times(term) + next.term, exponent + next.exponent};
    if constexpr (std::floating_point<V>) {
      int shift = 0;
      both.factor = std::frexp(both.factor, &shift);
      both.exponent += shift;
    }
    return both;
  }

  /// `value` times the whole factor.
  __device__ V times(V value) const {
    if constexpr (std::floating_point<V>) {
      constexpr int64_t kPastAnyRange = 4096;
      const int64_t bounded = std::clamp(exponent, -kPastAnyRange, +kPastAnyRange);
      return std::ldexp(factor * value, static_cast<int>(bounded));
    } else {
      return factor * value;
    }
  }

  V factor, term;
  /// The factor's power of two, apart: a stretch's product may overflow where the running product does not.
  int64_t exponent;
};

/// What the stretches of the team's earlier members do together. Every thread of the block must call this.
template <class V>
__device__ Affine<V> before_member(const Teams& teams, Affine<V> group) {
  Affine<V> prefix{1, 0, 0};
  for (int distance = teams.spacing; distance < teams.spacing * teams.size; distance *= 2) {
    const Affine<V> other = distance < kWarp ? shuffle(group, distance) : exchange(group, distance);
    const bool is_later = (Teams::thread() & distance) != 0;
    if (is_later) prefix = other.then(prefix);
    group = is_later ? other.then(group) : group.then(other);
  }
  return prefix;
}

struct ScanArguments {
  Elements factors, terms, result;
  Lines lines;
  Teams teams;
  bool backwards;
};

template <class V>
EBB_KERNEL scan_lines(const __grid_constant__ ScanArguments task) {
  using Stored = std::conditional_t<std::integral<V>, int64_t, V>;
  const Teams& teams = task.teams;
  const Lines& lines = task.lines;
  const int64_t stretch = ceil_div(lines.length, teams.size);
  for (int64_t start = int64_t{blockIdx.x} * teams.count; start < lines.count;
       start += int64_t{gridDim.x} * teams.count) {
    const int64_t line = start + teams.index();
    const int64_t begin = teams.member() * stretch;
    const int64_t end = line < lines.count ? std::min(begin + stretch, lines.length) : 0;
    const auto offset = [&](int64_t i) {
      return lines.start_of(line) + (task.backwards ? lines.length - 1 - i : i) * lines.stride;
    };
    const auto element = [&](int64_t i) {
      return Affine<V>{task.factors.data != nullptr ? static_cast<V>(task.factors.load<Stored>(offset(i))) : 1,
                       task.terms.data != nullptr ? static_cast<V>(task.terms.load<Stored>(offset(i))) : 0, 0};
    };

    Affine<V> group{1, 0, 0};
    for (int64_t i = begin; i < end; ++i) group = group.then(element(i));
    Affine<V> prefix = before_member(teams, group);
    for (int64_t i = begin; i < end; ++i) {
      prefix = prefix.then(element(i));
      task.result.store(offset(i), static_cast<Stored>(task.terms.data != nullptr ? prefix.term : prefix.times(1)));
    }
  }
}

}  // namespace

void run(const Scan& scan, const Operands& operands, Workspace& /*workspace*/) {
  const Array& result = operands[Scan::result];
  const Lines lines(result.shape, scan.dim);
  const Teams teams = Teams::for_work(lines.count, lines.length, lines.stride == 1);
  const ScanArguments task{Elements::of(operands[Scan::factors]),
                           Elements::of(operands[Scan::terms]),
                           Elements::of(&result),
                           lines,
                           teams,
                           scan.backwards};
  launch("scan_lines", is_floating_point(result.dtype) ? scan_lines<double> : scan_lines<uint64_t>,
         teams.grid(ceil_div(lines.count, teams.count)), task);
}

}  // namespace ebb::detail::cuda
