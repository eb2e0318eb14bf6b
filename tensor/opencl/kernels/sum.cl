// A team adds up the TERM of each element of its part of a line.

#if V_IS_INTEGER
typedef long Total;
#else
typedef Wide Total;
#endif

DEFINE_MERGE(sum_in_team, Total, PLUS)

KERNEL {
  local Total shared[GROUP];
  const Team team = THIS_TEAM;
  const Offsets line = WALK(kept, team.exists ? team.line : 0);
#if has_centres
  const Total centre = centres(line.of[1]);
#else
  const Total centre = 0;
#endif
  Total total = 0, excess = 0;
  FOR_OWN(i, team) {
    const Total x = source(line.of[0] + WALK(reduced, i).of[0]) - centre;
#if V_IS_INTEGER || HAS_F64
    total = PLUS(total, TERM);
#else
    // Kahan's compensation stands in for the digits of f64.
    const Total term = TERM - excess, next = total + term;
    excess = isfinite(next) ? (next - total) - term : 0;
    total = next;
#endif
  }
  total = sum_in_team(team, total, shared);
  if (LEADS(team)) store_result(line.of[1] * part_count + team.part, total / divisor);
}
