#pragma once

#include <algorithm>
#include <cstdint>
#include <ebb/tensor/core/range.hpp>
#include <ebb/tensor/cpu_settings.hpp>
#include <functional>

namespace ebb::detail {

/// A thread is worth waking for about this many cycles of work.
inline constexpr int64_t kCyclesPerThread = 8'000;

/// How many threads should share `cycles` of work that comes in `pieces`.
inline int threads_for(int64_t cycles, int64_t pieces) {
  const int64_t useful = std::min(cycles / kCyclesPerThread, pieces);
  return useful <= 1 ? 1 : static_cast<int>(std::min<int64_t>(useful, get_num_threads()));
}

/// Share `index` of [0, count) cut into `shares` nearly equal ones.
inline Range share_of(int64_t count, int64_t shares, int64_t index) {
  const int64_t size = count / shares;
  const int64_t longer = count % shares;
  return {index * size + std::min(index, longer), (index + 1) * size + std::min(index + 1, longer)};
}

void run_team(int64_t count, int threads, const std::function<void(Range, int)>& body);

/// Calls `body(range, thread)` on shares of [0, count), and rethrows the first share's exception, if any throws.
/// No two shares have the same `thread`. As a rule a thread gets the same share of every loop, so it finds in its cache
/// what it wrote in the last one. But one thread may run them all, so a share must not wait for another.
template <class Body>
void parallel_for(int64_t count, int threads, const Body& body) {
  if (threads <= 1) {
    body(Range{0, count}, 0);
  } else {
    run_team(count, threads, std::cref(body));
  }
}

void run_balanced(int64_t count, int threads, int64_t smallest, const std::function<void(Range, int)>& body);

/// Like parallel_for, but a thread that finishes its share helps with the others', in ranges of `smallest` or more.
/// This is for long loops: cores that are shared, or of two kinds, differ in speed by half and more.
template <class Body>
void balanced_for(int64_t count, int threads, int64_t smallest, const Body& body) {
  if (threads <= 1) {
    body(Range{0, count}, 0);
  } else {
    run_balanced(count, threads, smallest, std::cref(body));
  }
}

}  // namespace ebb::detail
