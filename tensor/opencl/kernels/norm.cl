// Rows are measured here. Columns have been measured, since they come in parts.

KERNEL {
  const Team team = THIS_TEAM;
#if BY_ROWS
  local Wide shared[GROUP];
  Wide total = 0, squares = 0;
  FOR_OWN(i, team) total += source(OFFSET(team, i));
  total = sum_in_team(team, total, shared);
  const Wide mean = centers ? total / line_length : 0;
  FOR_OWN(i, team) {
    const Wide deviation = source(OFFSET(team, i)) - mean;
    squares += deviation * deviation;
  }
  const Wide variance = sum_in_team(team, squares, shared) / line_length;
  if (LEADS(team)) {
    store_statistics(team.line, mean);
    store_statistics(line_count + team.line, variance);
  }
  const Wide scale = 1 / sqrt(variance + eps);
#else
  if (!team.exists) return;
  const Wide mean = MEAN(team.line), scale = SCALE(team.line, line_count);
#endif
  FOR_OWN(i, team) {
    V y = (V)((source(OFFSET(team, i)) - mean) * scale) * WEIGHT(COLUMN(team, i));
#if has_bias
    y += bias(COLUMN(team, i));
#endif
    store_result(OFFSET(team, i), y);
  }
}
