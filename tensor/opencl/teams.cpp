#include <algorithm>
#include <bit>
#include <ebb/tensor/core/layout.hpp>
#include <ebb/tensor/opencl/context.hpp>
#include <ebb/tensor/opencl/teams.hpp>

namespace ebb::detail::opencl {
namespace {

constexpr int64_t kLeastShare = 8;  // of a member, in elements

int64_t power_of_two_from(int64_t count) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count))); }

}  // namespace

Teams::Teams(int64_t line_count, int64_t line_length, Lie how) : lines(line_count), length(line_length), lie(how) {
  constexpr int64_t kNeighbours = 32;  // whose elements fill a cache line
  const int64_t group = context().device.group_size;
  const int64_t teams = lie == Lie::along ? 1 : std::min({power_of_two_from(lines), kNeighbours, group});
  size = std::min(group / teams, power_of_two_from(ceil_div(length, kLeastShare)));
}

Teams& Teams::in_parts() {
  constexpr int64_t kLargestShare = 1024;  // so that no work-item runs for long
  const Properties& device = context().device;
  const int64_t wanted = device.busy_groups / ceil_div(lines * size, device.group_size);
  parts = std::max({int64_t{1}, std::min(wanted, length / (2 * size * kLeastShare)), length / (size * kLargestShare)});
  return *this;
}

}  // namespace ebb::detail::opencl
