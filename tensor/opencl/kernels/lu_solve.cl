// A team solves for one column in place: first with the lower triangle, and then with the upper one. Transposing swaps
// the two, so that the lower one has the diagonal.

#define FACTOR(row, column) factors(matrix.of[0] + (row) * row_stride + (column) * column_stride)

#define SWAP_WITH_PIVOT(i)                                                  \
  do {                                                                      \
    const Index other = clamp(pivots(matrix.of[1] + (i)), 1L, (long)n) - 1; \
    const V own = x(start + (i));                                           \
    store_x(start + (i), x(start + other));                                 \
    store_x(start + other, own);                                            \
  } while (0)

KERNEL {
  const Team team = THIS_TEAM;
  const Index n = line_length, start = team.line * n;
  const Offsets matrix = WALK(batch, team.exists ? team.line / columns : 0);
  for (Index i = 0; i < n && LEADS(team) && !transposed; ++i) SWAP_WITH_PIVOT(i);
  for (int is_upper = 0; is_upper < 2; ++is_upper) {
    const bool has_diagonal = is_upper != transposed;
    Index done = 0;
    do {
      barrier(CLK_GLOBAL_MEM_FENCE);
      const Index j = is_upper ? n - 1 - done : done;
      const V known = team.exists ? x(start + j) / (has_diagonal ? FACTOR(j, j) : 1) : 0;
      barrier(CLK_GLOBAL_MEM_FENCE);
      FOR_OWN(i, team) {
        if (i == j) store_x(start + i, known);
        if (is_upper ? i < j : i > j) store_x(start + i, x(start + i) - FACTOR(i, j) * known);
      }
    } while (++done < n);
  }
  barrier(CLK_GLOBAL_MEM_FENCE);
  for (Index i = n - 1; i >= 0 && LEADS(team) && transposed; --i) SWAP_WITH_PIVOT(i);
}
