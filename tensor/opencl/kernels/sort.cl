// One pass of a stable merge sort, in which each element finds its own rank. The first pass counts within runs of the
// source. Each later one merges two sorted runs, by a binary search in the other. NaN is the largest value.

static bool precedes(V a, V b, bool descending) {
  const V low = descending ? b : a, high = descending ? a : b;
  return low < high || (high != high && low == low);
}

KERNEL {
  if (POSITION >= count) return;
  const Index row = POSITION / columns, own = POSITION % columns;
  const Index start = row * columns, run_start = own / run * run;
  const V value = source(POSITION);
#if has_source_positions
  const bool is_later = own / run % 2 == 1;
  const Index other_start = min(is_later ? run_start - run : run_start + run, columns);
  Index low = other_start, high = min(other_start + run, columns);
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    const V other = source(start + middle);
    if (is_later ? !precedes(value, other, descending) : precedes(other, value, descending)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const Index rank = own - (is_later ? run : 0) + (low - other_start);
  const Index origin = source_positions(POSITION);
#else
  Index rank = run_start;
  for (Index i = run_start; i < min(run_start + run, columns); ++i) {
    const V other = source(start + i);
    rank += i < own ? !precedes(value, other, descending) : precedes(other, value, descending);
  }
  const Index origin = own;
#endif
  if (rank < first || rank >= first + kept) return;
  store_positions(row * kept + rank - first, origin);
#if has_values
  store_values(row * kept + rank - first, value);
#endif
}
