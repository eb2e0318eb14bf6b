// A team for each result, where A or B has too few rows or columns to fill a tile. It also adds up the parts of an
// earlier launch.

DEFINE_MERGE(sum_in_team, V, PLUS)

KERNEL {
  local V shared[GROUP];
  const Team team = THIS_TEAM;
  const Index column = team.line % columns, batch = team.line / columns % batches;
  const Index row_number = team.exists ? team.line / columns / batches : 0;
  const Offsets row = WALK(rows, row_number);
  V sum = 0;
  FOR_OWN(k, team) {
#if has_earlier_parts
    sum = PLUS(sum, earlier_parts(k * line_count + team.line));
#else
    const Offsets deep = WALK(depth, k);
    sum = PLUS(sum, PRODUCT(batch, row, deep, column));
#endif
  }
  sum = sum_in_team(team, sum, shared);
  if (LEADS(team)) FINISH(batch, row_number, row, column, team.part, sum);
}
