// The images are channels-last. The first of tied maxima wins, and the last NaN.

KERNEL {
  if (POSITION >= count) return;
  const Offsets at = WALK(windows, POSITION);  // a channel's plane, and the window's corner in the padded image
  V best = -INFINITY;
  Index where = -1;
  for (Index r = 0; r < window_height; ++r) {
    const Index y = at.of[1] - top + r * row_dilation;
    for (Index s = 0; y >= 0 && y < height && s < window_width; ++s) {
      const Index x = at.of[2] - left + s * column_dilation;
      if (x < 0 || x >= width) continue;
      const V value = images(at.of[0] + (y * width + x) * channels);
      if (where < 0 || value > best || value != value) {
        best = value;
        where = y * width + x;
      }
    }
  }
  store_maxima(POSITION, best);
#if has_positions
  store_positions(POSITION, where);
#endif
}
