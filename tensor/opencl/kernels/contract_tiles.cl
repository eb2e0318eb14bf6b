// A work-group computes a tile of the result, from blocks of A and B that it brings into local memory. Each work-item
// keeps 4 rows by 8 columns in registers. contraction.cpp counts the tiles in the same way.

#pragma OPENCL FP_CONTRACT ON

#define ITEMS_ACROSS (GROUP < 4 ? GROUP : 4)
#define TILE_COLUMNS (8 * ITEMS_ACROSS)
#define TILE_ROWS (4 * GROUP / ITEMS_ACROSS)
#define TILE_DEPTH 16

#define PASTE(type, lanes) type##lanes
#define VECTOR(type, lanes) PASTE(type, lanes)
#if V_IS_INTEGER
#define Sum ulong
#else
#define Sum V
#endif

// The work-items share a block, and neighbours among them take neighbouring values of `inner`.
#define LANES(size) (GROUP < (size) ? GROUP : (size))
#define FOR_BLOCK(inner, inner_size, outer, outer_size)                                   \
  for (uint inner = (uint)ITEM % LANES(inner_size); inner < (inner_size); inner += GROUP) \
    for (uint outer = (uint)ITEM / LANES(inner_size); outer < (outer_size); outer += GROUP / LANES(inner_size))

// They read each factor the way that it lies.
#if A_LIES_DEEP
#define FOR_A(k, y, filled) FOR_BLOCK(k, TILE_DEPTH, y, k < filled ? TILE_ROWS : 0)
#else
#define FOR_A(k, y, filled) FOR_BLOCK(y, TILE_ROWS, k, filled)
#endif
#if B_LIES_DEEP
#define FOR_B(k, x, filled) FOR_BLOCK(k, TILE_DEPTH, x, k < filled ? TILE_COLUMNS : 0)
#else
#define FOR_B(k, x, filled) FOR_BLOCK(x, TILE_COLUMNS, k, filled)
#endif

KERNEL {
  local Offsets row_places[TILE_ROWS], depth_places[TILE_DEPTH];
  // One more vector in each row spreads a column over the banks.
  local VECTOR(Sum, 4) a_block[TILE_DEPTH][TILE_ROWS / 4 + 1];
  local VECTOR(Sum, 8) b_block[TILE_DEPTH][ITEMS_ACROSS + 1];

  const Index tiles_across = (columns + TILE_COLUMNS - 1) / TILE_COLUMNS;
  const Index tiles_down = (row_count + TILE_ROWS - 1) / TILE_ROWS;
  const Index group = get_group_id(0);
  const Index first_column = group % tiles_across * TILE_COLUMNS;
  const Index first_row = group / tiles_across % tiles_down * TILE_ROWS;
  const Index batch = group / tiles_across / tiles_down % batches, part = group / tiles_across / tiles_down / batches;
  const Index stretch = (depth_count + part_count - 1) / part_count;
  const Index end = min((part + 1) * stretch, depth_count);

  // Past the edges, the last row and the last column are computed again, and not stored.
  for (int i = ITEM; i < TILE_ROWS; i += GROUP) row_places[i] = WALK(rows, min(first_row + i, row_count - 1));
  VECTOR(Sum, 8) sums[4] = {0, 0, 0, 0};
  Index start = part * stretch;
  do {
    for (int k = ITEM; k < TILE_DEPTH && start + k < end; k += GROUP) depth_places[k] = WALK(depth, start + k);
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint filled = clamp(end - start, (Index)0, (Index)TILE_DEPTH);
    FOR_A(k, y, filled) { ((local Sum*)a_block[k])[y] = ELEMENT_OF_A(batch, row_places[y], depth_places[k]); }
    FOR_B(k, x, filled) {
      ((local Sum*)b_block[k])[x] = ELEMENT_OF_B(batch, depth_places[k], min(first_column + (Index)x, columns - 1));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint k = 0; k < filled; ++k) {
      const VECTOR(Sum, 4) a_values = a_block[k][(uint)ITEM / ITEMS_ACROSS];
      const VECTOR(Sum, 8) b_values = b_block[k][(uint)ITEM % ITEMS_ACROSS];
      sums[0] += a_values.s0 * b_values;
      sums[1] += a_values.s1 * b_values;
      sums[2] += a_values.s2 * b_values;
      sums[3] += a_values.s3 * b_values;
    }
    start += TILE_DEPTH;
  } while (start < end);

  Sum own[4][8];
#pragma unroll
  for (int y = 0; y < 4; ++y) vstore8(sums[y], 0, own[y]);
  for (int y = 0; y < 4; ++y) {
    const int row = ITEM / ITEMS_ACROSS * 4 + y;
    for (int x = 0; x < 8; ++x) {
      const Index column = first_column + ITEM % ITEMS_ACROSS * 8 + x;
      if (first_row + row >= row_count || column >= columns) continue;
      Sum sum = own[y][x];
      // The zeros outside the image may have made NaN of an infinity in B.
      if (!IS_PADDED && sum != sum) {
        sum = 0;
        for (Index k = part * stretch; k < end; ++k) {
          const Offsets deep = WALK(depth, k);
          sum += PRODUCT(batch, row_places[row], deep, column);
        }
      }
      FINISH(batch, first_row + row, row_places[row], column, part, sum);
    }
  }
}
