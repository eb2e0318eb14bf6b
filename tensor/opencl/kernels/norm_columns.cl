// For each part of each column, the sums that give the gradients of the weight and the bias. Here a line is a column,
// whichever way the statistics were taken.

KERNEL {
  local Wide shared[GROUP];
  const Team team = THIS_TEAM;
  Wide plain = 0, weighted = 0;
  FOR_OWN(row, team) {
    const Index offset = row * line_count + team.line;
    const Index own = BY_ROWS ? row : team.line;
    const Wide g = upstream(offset);
    plain += g;
    weighted += g * (source(offset) - MEAN(own)) * scales(own);
  }
  plain = sum_in_team(team, plain, shared);
  weighted = sum_in_team(team, weighted, shared);
  if (!LEADS(team)) return;
  store_plain_sums(team.line * part_count + team.part, plain);
  store_weighted_sums(team.line * part_count + team.part, weighted);
}
