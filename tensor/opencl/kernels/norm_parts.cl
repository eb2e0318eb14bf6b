// What the kernels of a norm share. A team takes a line, which is a row if BY_ROWS and else a column.

#define OFFSET(team, i) (BY_ROWS ? team.line * line_length + (i) : (i) * line_count + team.line)
#define COLUMN(team, i) (BY_ROWS ? (i) : team.line)

#if has_weight
#define WEIGHT(column) weight(column)
#else
#define WEIGHT(column) 1
#endif

// There are `lines` means, and then as many variances.
#define MEAN(line) statistics(line)
#define SCALE(line, lines) (1 / sqrt(statistics((lines) + (line)) + eps))

DEFINE_MERGE(sum_in_team, Wide, PLUS)
