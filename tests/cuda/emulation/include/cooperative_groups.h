#pragma once

namespace cooperative_groups {

struct grid_group {  // NOLINT(readability-identifier-naming)
  static void sync();
};

inline grid_group this_grid() { return {}; }

}  // namespace cooperative_groups
