// A team goes along its part of a line, a stretch of its own size at a time. With several parts, a first launch only
// writes what each part does as a whole.

#if V_IS_INTEGER
typedef long Total;
#else
typedef Wide Total;
#endif

// What a stretch does to the running total. The factor's power of two is kept apart, since a stretch's product may
// overflow where the running product does not.
typedef struct {
  Total factor, term;
  long exponent;
} Affine;

static Total times_factor(Affine affine, Total x) {
#if !has_factors
  return x;
#elif V_IS_INTEGER
  return TIMES(affine.factor, x);
#else
  return ldexp(affine.factor * x, (int)clamp(affine.exponent, -4096L, 4096L));
#endif
}

// A term of 0 stays out, so that an infinite factor does not make NaN of it.
static Affine then(Affine first, Affine next) {
  Affine both = {TIMES(first.factor, next.factor),
                 first.term == 0 ? next.term : PLUS(times_factor(next, first.term), next.term),
                 first.exponent + next.exponent};
#if has_factors && !V_IS_INTEGER
  const int shift = isfinite(both.factor) && both.factor != 0 ? ilogb(both.factor) + 1 : 0;
  both.factor = ldexp(both.factor, -shift);
  both.exponent += shift;
#endif
  return both;
}

KERNEL {
  local Affine shared[GROUP];
  const Team team = THIS_TEAM;
  const Affine nothing = {1, 0, 0};
  global Affine* parts = (global Affine*)wholes_data + team.line * part_count;
  Affine before = nothing;
  for (Index part = 0; team.exists && !measures && part < team.part; ++part) before = then(before, parts[part]);

  const Index line_start = team.line / stride * line_length * stride + team.line % stride;
  Index done = 0;
  do {
    const Index i = team.begin + done + team.member;
    const Index offset = line_start + (backwards ? line_length - 1 - i : i) * stride;
    Affine own = nothing;
#if has_factors
    if (i < team.end) own.factor = factors(offset);
#endif
#if has_terms
    if (i < team.end) own.term = terms(offset);
#endif
    own = then(nothing, own);
    shared[ITEM] = own;
    int gap = 1;
    do {
      barrier(CLK_LOCAL_MEM_FENCE);
      if (team.member >= gap) own = then(shared[ITEM - gap * team.spacing], own);
      barrier(CLK_LOCAL_MEM_FENCE);
      shared[ITEM] = own;
      gap *= 2;
    } while (gap < team.size);
    barrier(CLK_LOCAL_MEM_FENCE);
    own = then(before, own);
    if (i < team.end && !measures) store_result(offset, has_terms ? own.term : times_factor(own, 1));
    before = then(before, shared[ITEM + (team.size - 1 - team.member) * team.spacing]);
    barrier(CLK_LOCAL_MEM_FENCE);
    done += team.size;
  } while (done * part_count < line_length);
  if (measures && LEADS(team)) parts[team.part] = before;
}
