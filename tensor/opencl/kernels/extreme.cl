// A team finds the first extreme of its part of a line. NaN displaces any number.

typedef struct {
  V value;
  Index position;  // -1 if there is none yet
} Candidate;

static bool beats(V a, V b) { return a != a ? b == b : a BEATS b; }

static Candidate better(Candidate a, Candidate b) {
  const bool takes_b =
      a.position < 0 ||
      (b.position >= 0 && (beats(b.value, a.value) || (!beats(a.value, b.value) && b.position < a.position)));
  const Candidate best = {takes_b ? b.value : a.value, takes_b ? b.position : a.position};
  return best;
}

DEFINE_MERGE(best_in_team, Candidate, better)

KERNEL {
  local Candidate shared[GROUP];
  const Team team = THIS_TEAM;
  const Offsets line = WALK(kept, team.exists ? team.line : 0);
  Candidate best = {0, -1};
  FOR_OWN(i, team) {
    const Index offset = line.of[0] + WALK(reduced, i).of[0];
#if has_source_positions
    const Candidate next = {source(offset), source_positions(offset)};
#else
    const Candidate next = {source(offset), i};
#endif
    best = better(best, next);
  }
  best = best_in_team(team, best, shared);
  if (!LEADS(team)) return;
#if has_values
  store_values(line.of[1] * part_count + team.part, best.value);
#endif
#if has_positions
  store_positions(line.of[1] * part_count + team.part, best.position);
#endif
}
