// A team takes a row of logits. With labels, the result is the slope of the row's cross entropy. A sample with a bad
// label is reported, and its loss and its slopes are 0.

DEFINE_MERGE(max_in_team, V, fmax)
DEFINE_MERGE(sum_in_team, V, PLUS)

KERNEL {
  local V shared[GROUP];
  const Team team = THIS_TEAM;
  const Index start = team.line * line_length;
  V largest = -INFINITY;  // it passes over a NaN, which then spreads through the sum
  FOR_OWN(i, team) largest = fmax(largest, logits(start + i));
  largest = max_in_team(team, largest, shared);
  V total = 0;
  FOR_OWN(i, team) total += exp(logits(start + i) - largest);
  total = sum_in_team(team, total, shared);
  if (!team.exists) return;
  const V log_total = log(total), share = 1 / total;

#if has_labels
  const long label = labels(team.line);
  const bool counts = label != ignore_index && label >= 0 && label < line_length;
  if (LEADS(team)) {
    if (!counts && label != ignore_index) REPORT(label, team.line);
    store_losses(team.line, counts ? log_total - (logits(start + label) - largest) : 0);
  }
#if has_result
  FOR_OWN(i, team) store_result(start + i, counts ? exp(logits(start + i) - largest) * share - (i == label) : 0);
#endif
#else
  FOR_OWN(i, team) {
    const V x = logits(start + i) - largest;
    store_result(start + i, is_log ? x - log_total : exp(x) * share);
  }
#endif
}
