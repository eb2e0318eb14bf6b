// A team factors one column-major matrix in place, with partial pivoting. The pivots and the status are LAPACK's.

typedef struct {
  V size;
  Index row;
} Pivot;

static Pivot larger(Pivot a, Pivot b) {
  const bool takes_b = b.size > a.size || (b.size == a.size && b.row < a.row);
  const Pivot best = {takes_b ? b.size : a.size, takes_b ? b.row : a.row};
  return best;
}

DEFINE_MERGE(largest_in_team, Pivot, larger)

#define AT(row, column) ((team.line * n + (column)) * n + (row))

KERNEL {
  local Pivot shared[GROUP];
  const Team team = THIS_TEAM;
  const Index n = line_length;
  Index first_zero = 0, j = 0;
  do {
    Pivot best = {-1, j};
    FOR_OWN(i, team) {
      const Pivot own = {i >= j ? fabs(matrices(AT(i, j))) : -2, i};
      best = larger(best, own);
    }
    best = largest_in_team(team, best, shared);
    if (LEADS(team)) store_pivots(team.line * n + j, best.row + 1);
    if (best.size == 0 && first_zero == 0) first_zero = j + 1;
    barrier(CLK_GLOBAL_MEM_FENCE);
    FOR_OWN(column, team) {
      const V upper = matrices(AT(j, column));
      store_matrices(AT(j, column), matrices(AT(best.row, column)));
      store_matrices(AT(best.row, column), upper);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    FOR_OWN(i, team) {
      if (i <= j || best.size == 0) continue;
      const V factor = matrices(AT(i, j)) / matrices(AT(j, j));
      store_matrices(AT(i, j), factor);
      for (Index column = j + 1; column < n; ++column)
        store_matrices(AT(i, column), matrices(AT(i, column)) - factor * matrices(AT(j, column)));
    }
  } while (++j < n);
  if (LEADS(team)) store_status(team.line, first_zero);
}
