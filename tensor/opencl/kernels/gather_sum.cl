// Nobody has read the bounds, so they may be anything.

KERNEL {
  if (POSITION >= count) return;
  const Index output = POSITION / inner % outputs;
  const Index plane = POSITION / inner / outputs;
  const Index table = plane / outer * entries;
  const Index line = plane * inputs * inner + POSITION % inner;
  const Index end = clamp(bounds(output + 1), 0L, (long)entries);
  V total = 0;
  for (Index entry = clamp(bounds(output), 0L, (long)entries); entry < end; ++entry) {
    const long place = positions(table + entry);
    if (place < 0 || place >= inputs) continue;
    V term = source(line + (Index)place * inner);
#if has_weights
    term *= weights(table + entry);
#endif
    total += term;
  }
  store_result(POSITION, total);
}
