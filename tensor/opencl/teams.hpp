#pragma once

#include <cstdint>

namespace ebb::detail::opencl {

/// How work-items share lines of elements, such as the rows of a softmax. A team is some work-items of one group, and
/// takes one line, or one part of it. kernels/teams.cl is the other side.
struct Teams {
  enum class Lie : uint8_t {
    along,  // a line's elements are neighbours in memory, and so are the members of a team
    across  // the lines are neighbours, and so are the teams
  };

  Teams(int64_t line_count, int64_t line_length, Lie how);
  /// Cuts long lines into parts, if they are too few to keep the device busy.
  Teams& in_parts();

  int64_t lines, length;
  Lie lie;
  /// A power of two.
  int64_t size;
  int64_t parts = 1;
};

}  // namespace ebb::detail::opencl
