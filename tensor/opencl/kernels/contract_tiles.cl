// A work-group computes a tile of the result, from blocks of A and B that it brings into local memory. Each work-item
// keeps 4 rows by 8 columns in registers. contraction.cpp counts the tiles in the same way.

#pragma OPENCL FP_CONTRACT ON

#define ITEMS_ACROSS (GROUP < 4 ? GROUP : 4)
#define TILE_COLUMNS (8 * ITEMS_ACROSS)
#define TILE_ROWS (4 * GROUP / ITEMS_ACROSS)
#define TILE_DEPTH 16

#define PASTE(type, lanes) type##lanes
#define VECTOR_OF(type) PASTE(type, 8)
#if V_IS_INTEGER
#define Sum ulong
#else
#define Sum V
#endif

KERNEL {
  local Offsets row_places[TILE_ROWS], depth_places[TILE_DEPTH];
  // The odd widths spread a column over the banks.
  local Sum a_block[TILE_DEPTH][TILE_ROWS + 1], b_block[TILE_DEPTH][TILE_COLUMNS + 1];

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
  VECTOR_OF(Sum) sums[4] = {0, 0, 0, 0};
  Index start = part * stretch;
  do {
    for (int k = ITEM; k < TILE_DEPTH && start + k < end; k += GROUP) depth_places[k] = WALK(depth, start + k);
    barrier(CLK_LOCAL_MEM_FENCE);
    // Neighbouring work-items read the way that the operand lies.
    for (int i = ITEM; i < TILE_DEPTH * TILE_ROWS; i += GROUP) {
      const int k = A_LIES_DEEP ? i % TILE_DEPTH : i / TILE_ROWS, y = A_LIES_DEEP ? i / TILE_DEPTH : i % TILE_ROWS;
      a_block[k][y] = start + k < end ? ELEMENT_OF_A(batch, row_places[y], depth_places[k]) : 0;
    }
    for (int i = ITEM; i < TILE_DEPTH * TILE_COLUMNS; i += GROUP) {
      const int k = B_LIES_DEEP ? i % TILE_DEPTH : i / TILE_COLUMNS, x = B_LIES_DEEP ? i / TILE_DEPTH : i % TILE_COLUMNS;
      b_block[k][x] = start + k < end ? ELEMENT_OF_B(batch, depth_places[k], min(first_column + x, columns - 1)) : 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int k = 0; k < TILE_DEPTH; ++k) {
      const VECTOR_OF(Sum) b_values = vload8(ITEM % ITEMS_ACROSS, b_block[k]);
#pragma unroll
      for (int y = 0; y < 4; ++y) sums[y] += a_block[k][ITEM / ITEMS_ACROSS * 4 + y] * b_values;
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
