// The kernels that find positions: SortedSearch and Nonzero.

#include <cstring>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/lines.hpp>
#include <ebb/tensor/core/parallel.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/widening.hpp>

namespace ebb::detail::cpu {
namespace {

/// Binary searches without branches, several side by side, so that none waits for its own loads.
template <bool kCountsEquals, class T>
void search_row(const T* sorted, int64_t length, const T* values, int64_t* counts, int64_t count) {
  constexpr int64_t kTogether = 8;
  const auto is_passed = [](T probe, T value) { return kCountsEquals ? probe <= value : probe < value; };
  const int64_t numbers = std::partition_point(sorted, sorted + length, [](T x) { return !std::isnan(x); }) - sorted;
  for (int64_t first = 0; first < count; first += kTogether) {
    std::array<T, kTogether> sought{};
    std::array<int64_t, kTogether> bases{};
    const int64_t used = std::min(kTogether, count - first);
    std::copy_n(values + first, used, sought.begin());
    for (int64_t left = length; left > 1; left -= left / 2) {
      for (int64_t i = 0; i < kTogether; ++i)
        bases[i] += left / 2 & -static_cast<int64_t>(is_passed(sorted[bases[i] + left / 2 - 1], sought[i]));
    }
    for (int64_t i = 0; i < used; ++i) {
      counts[first + i] = bases[i] + (length > 0 && is_passed(sorted[bases[i]], sought[i]));
      if (std::isnan(sought[i])) counts[first + i] = kCountsEquals ? length : numbers;
    }
  }
}

}  // namespace

void run(const SortedSearch& search, const Operands& operands, Workspace& workspace) {
  const Array& sorted = operands[SortedSearch::sorted];
  if (is_half(sorted.dtype)) return run_widened(search, operands, workspace);
  const Array& values = operands[SortedSearch::values];
  const int64_t length = sorted.shape[1];
  const int64_t width = values.shape[1];
  visit_dtype(values.dtype, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>) {
      const auto kernel = search.counts_equals ? search_row<true, T> : search_row<false, T>;
      parallel_for(values.numel(), threads_for(20 * values.numel(), values.numel()), [&](Range range, int) {
        for (int64_t at = range.begin, count = 0; at < range.end; at += count) {
          count = std::min(width - at % width, range.end - at);
          kernel(sorted.as<T>() + at / width * length, length, values.as<T>() + at,
                 operands[SortedSearch::counts].as<int64_t>() + at, count);
        }
      });
    }
  });
}

void run(const Nonzero& /*nonzero*/, const Operands& operands, Workspace& /*workspace*/) {
  constexpr int64_t kStretch = 512;
  const Array& mask = operands[Nonzero::mask];
  const Array& result = operands[Nonzero::coordinates];
  if (result.numel() == 0) return;
  const int64_t rank = mask.rank();
  const int64_t width = mask.shape[-1];
  const auto* flags = mask.as<uint8_t>();
  parallel_for(mask.numel(), threads_for(2 * mask.numel(), mask.numel()), [&](Range range, int) {
    int64_t* next = result.as<int64_t>() + rank * std::count(flags, flags + range.begin, 1);
    IntList place = unravel(range.begin, mask.shape);
    std::array<int64_t, kStretch + 1> columns;
    for (int64_t at = range.begin, length = 0; at < range.end; at += length) {
      length = std::min({kStretch, width - place[-1], range.end - at});
      int64_t found = 0;
      for (int64_t i = 0, column = place[-1]; i < length; found += flags[at + i++]) columns[found] = column + i;
      for (int64_t dim = 0; dim < rank; ++dim) {
        for (int64_t i = 0, own = place[dim]; i < found; ++i) next[i * rank + dim] = dim + 1 < rank ? own : columns[i];
      }
      next += found * rank;
      place[-1] += length;
      for (int64_t dim = rank - 1; dim > 0 && place[dim] == mask.shape[dim]; ++place[--dim]) place[dim] = 0;
    }
  });
}

}  // namespace ebb::detail::cpu
