// The gradient of the source. The sums over a column are those that the weight and the bias have got.

KERNEL {
  const Team team = THIS_TEAM;
  const Index line = team.exists ? team.line : 0;
  const Wide mean = MEAN(line), scale = SCALE(line, line_count);
#if BY_ROWS
  local Wide shared[GROUP];
  Wide plain = 0, weighted = 0;
  FOR_OWN(i, team) {
    const V g = upstream(OFFSET(team, i)) * WEIGHT(i);
    plain += g;
    weighted += g * (source(OFFSET(team, i)) - mean);
  }
  plain = sum_in_team(team, plain, shared);
  weighted = sum_in_team(team, weighted, shared) * scale;
#else
  const Wide plain = (Wide)bias_grad(line) * WEIGHT(line);
  const Wide weighted = (Wide)weight_grad(line) * WEIGHT(line);
#endif
  const V shift = centers ? plain / line_length : 0, slope = weighted / line_length;
  FOR_OWN(i, team) {
    const V standard = (source(OFFSET(team, i)) - mean) * scale;
    const V g = upstream(OFFSET(team, i)) * WEIGHT(COLUMN(team, i));
    store_result(OFFSET(team, i), (g - shift - standard * slope) * (V)scale);
  }
}
