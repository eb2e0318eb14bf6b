// A copy whose source is contiguous along its rows, and its result along its columns. Each work-group turns a tile in
// local memory, so that it both reads and writes neighbours.

KERNEL {
  local V tile[TILE][TILE + 1];  // the odd width spreads a column over the banks
  const Index tiles_across = (columns + TILE - 1) / TILE;
  const Index tiles_down = (rows + TILE - 1) / TILE;
  const Index group = get_group_id(0);
  const Index left = group % tiles_across * TILE;
  const Index top = group / tiles_across % tiles_down * TILE;
  const Offsets matrix = WALK(matrices, group / tiles_across / tiles_down);

  for (int i = ITEM; i < TILE * TILE; i += GROUP) {
    const int y = i / TILE, x = i % TILE;
    if (top + y < rows && left + x < columns) tile[y][x] = source(matrix.of[0] + (top + y) * row_stride + left + x);
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = ITEM; i < TILE * TILE; i += GROUP) {
    const int y = i % TILE, x = i / TILE;
    if (top + y < rows && left + x < columns)
      store_result(matrix.of[1] + (left + x) * column_stride + top + y, tile[y][x]);
  }
}
