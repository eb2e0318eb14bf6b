// CUB takes long lines as one list, with all of the GPU. In the plain way, each member of a team folds its own stretch
// of a line, learns what comes before it, and goes through it again.

#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/tabulate_output_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <algorithm>
#include <cmath>
#include <cub/device/device_scan.cuh>
#include <ebb/tensor/core/fast_paths.hpp>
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
    const Affine<V> other = distance < kWarp ? shuffle(group, distance) : swap_between_warps(group, distance);
    const bool is_later = (Teams::thread() & distance) != 0;
    if (is_later) prefix = other.then(prefix);
    group = is_later ? other.then(group) : group.then(other);
  }
  return prefix;
}

template <class V>
struct ScanOperands {
  using Stored = std::conditional_t<std::integral<V>, int64_t, V>;

  __device__ int64_t offset(int64_t line, int64_t i) const {
    return lines.start_of(line) + (backwards ? lines.length - 1 - i : i) * lines.stride;
  }
  /// With its factor in range, so that two elements can be joined.
  __device__ Affine<V> element(int64_t at) const {
    return Affine<V>{1, 0, 0}.then({factors.data != nullptr ? static_cast<V>(factors.load<Stored>(at)) : 1,
                                    terms.data != nullptr ? static_cast<V>(terms.load<Stored>(at)) : 0, 0});
  }
  __device__ void store(int64_t at, const Affine<V>& prefix) const {
    result.store(at, static_cast<Stored>(terms.data != nullptr ? prefix.term : prefix.times(1)));
  }

  Elements factors, terms, result;
  Lines lines;
  bool backwards;
};

template <class V>
struct ScanArguments {
  ScanOperands<V> operands;
  Teams teams;
};

template <class V>
EBB_KERNEL scan_lines(const __grid_constant__ ScanArguments<V> task) {
  const ScanOperands<V>& scan = task.operands;
  const int64_t stretch = ceil_div(scan.lines.length, task.teams.size);
  Rounds{task.teams, scan.lines.count}.for_each([&](const Share& share) {
    const int64_t begin = share.first * stretch;
    const int64_t end = share.exists ? std::min(begin + stretch, scan.lines.length) : 0;
    Affine<V> group{1, 0, 0};
    for (int64_t i = begin; i < end; ++i) group = group.then(scan.element(scan.offset(share.result, i)));
    Affine<V> prefix = before_member(task.teams, group);
    for (int64_t i = begin; i < end; ++i) {
      prefix = prefix.then(scan.element(scan.offset(share.result, i)));
      scan.store(scan.offset(share.result, i), prefix);
    }
  });
}

/// A stretch of the list of all lines. If a line starts in it, nothing before that counts.
template <class V>
struct Segment {
  Affine<V> affine;
  bool has_start;
};

struct JoinSegments {
  template <class V>
  __device__ Segment<V> operator()(const Segment<V>& first, const Segment<V>& next) const {
    return next.has_start ? next : Segment<V>{first.affine.then(next.affine), first.has_start};
  }
};

/// Reads and writes the list. These stay out of line, since CUB would repeat them for each of a thread's elements.
template <class V>
struct ListedLines {
  [[gnu::noinline]] __device__ Segment<V> operator()(int64_t position) const {
    const int64_t i = position % scan.lines.length;
    return {scan.element(scan.offset(position / scan.lines.length, i)), i == 0};
  }
  [[gnu::noinline]] __device__ void operator()(int64_t position, const Segment<V>& prefix) const {
    scan.store(scan.offset(position / scan.lines.length, position % scan.lines.length), prefix.affine);
  }

  ScanOperands<V> scan;
};

template <class V>
void scan_with_cub(const ScanOperands<V>& scan, Workspace& workspace) {
  const auto elements = thrust::make_transform_iterator(thrust::counting_iterator<int64_t>(0), ListedLines<V>{scan});
  const auto results = thrust::make_tabulate_output_iterator(ListedLines<V>{scan});
  const int64_t count = scan.lines.count * scan.lines.length;
  size_t bytes = 0;
  EBB_CUDA_CALL(cub::DeviceScan::InclusiveScan, nullptr, bytes, elements, results, JoinSegments(), count,
                context().stream());
  EBB_CUDA_CALL(cub::DeviceScan::InclusiveScan, workspace.reserve<std::byte>(static_cast<int64_t>(bytes)), bytes,
                elements, results, JoinSegments(), count, context().stream());
}

template <class V>
void scan_as(const Scan& scan, const Operands& operands, Workspace& workspace) {
  constexpr int64_t kLongLine = int64_t{4} * kBlock;
  const Array& result = operands[Scan::result];
  const Lines lines(result.shape, scan.dim);
  const ScanOperands<V> own{Elements::of(operands[Scan::factors]), Elements::of(operands[Scan::terms]),
                            Elements::of(&result), lines, scan.backwards};
  // CUB groups its sums by which blocks have finished, so those of floating-point numbers may round otherwise each
  // time.
  const bool may_regroup = std::integral<V> || !are_deterministic_algorithms_enabled();
  if (lines.length > kLongLine && takes(FastPath::cub, may_regroup && lines.stride < kWarp))
    return scan_with_cub(own, workspace);
  const Teams teams = Teams::for_work(lines.count, lines.length, lines.stride == 1);
  launch("scan_lines", scan_lines<V>, Rounds{teams, lines.count}.grid(), ScanArguments<V>{own, teams});
}

}  // namespace

void run(const Scan& scan, const Operands& operands, Workspace& workspace) {
  if (is_floating_point(operands[Scan::result].dtype)) return scan_as<double>(scan, operands, workspace);
  scan_as<uint64_t>(scan, operands, workspace);
}

}  // namespace ebb::detail::cuda
