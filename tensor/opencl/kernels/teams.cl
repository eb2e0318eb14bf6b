// A work-item's place in a team. teams.hpp explains teams.

typedef struct {
  Index line, part;
  Index begin, end;  // of the part. It is empty if the team has no line
  int member, size;
  int spacing;  // between the work-items of two members
  bool exists;
} Team;

static Team team_for(Index lines, Index elements, Index parts, Index wanted_size, bool lie_across) {
  Team team;
  team.size = min((int)wanted_size, GROUP);
  const int teams = GROUP / team.size;
  const Index group = get_group_id(0);
  team.spacing = lie_across ? teams : 1;
  team.member = lie_across ? ITEM / teams : ITEM % team.size;
  team.line = group / parts * teams + (lie_across ? ITEM % teams : ITEM / team.size);
  team.exists = team.line < lines;
  team.part = group % parts;
  const Index stretch = (elements + parts - 1) / parts;
  team.begin = team.part * stretch;
  team.end = team.exists ? min(team.begin + stretch, elements) : 0;
  return team;
}

#define THIS_TEAM team_for(line_count, line_length, part_count, team_size, teams_lie_across)
#define FOR_OWN(i, team) for (Index i = team.begin + team.member; i < team.end; i += team.size)
#define LEADS(team) (team.exists && team.member == 0)

// Defines a function that gives each member the merger of all members' values, in a fixed order. Every work-item of the
// group must call it. `shared` has room for a value of each. Members swap in pairs, since PoCL 7 would move a last read
// of the leader's value past its barrier.
#define DEFINE_MERGE(name, Type, merge)                                      \
  static Type name(Team team, Type value, local Type* shared) {              \
    int gap = team.size / 2;                                                 \
    do {                                                                     \
      shared[ITEM] = value;                                                  \
      barrier(CLK_LOCAL_MEM_FENCE);                                          \
      const int pair = gap * team.spacing;                                   \
      if (gap > 0) value = merge(shared[ITEM & ~pair], shared[ITEM | pair]); \
      barrier(CLK_LOCAL_MEM_FENCE); /* before anyone posts again */          \
      gap /= 2;                                                              \
    } while (gap > 0);                                                       \
    return value;                                                            \
  }
