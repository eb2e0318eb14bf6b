#include <algorithm>
#include <ebb/tensor/capture/passes.hpp>
#include <map>

namespace ebb::detail::planning {
namespace {

/// Hands out offsets, from the smallest gap that fits.
class Space {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) return grow_by(bytes);
    const auto [offset, room] = *best;
    gaps_.erase(best);
    if (room > bytes) gaps_.emplace(offset + bytes, room - bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    if (const auto next = gaps_.extract(offset + bytes)) bytes += next.mapped();
    const auto gap = gaps_.emplace(offset, bytes).first;
    if (gap == gaps_.begin()) return;
    auto& [before, room] = *std::prev(gap);
    if (before + room != offset) return;
    room += bytes;
    gaps_.erase(gap);
  }

 private:
  int64_t grow_by(int64_t bytes) {
    int64_t offset = size_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
      offset = gaps_.extract(std::prev(gaps_.end())).key();
    }
    size_ = offset + bytes;
    return offset;
  }

  std::map<int64_t, int64_t> gaps_;  // offset and size
  int64_t size_ = 0;
};

/// Aligned as the device's allocator would. An odd number of units keeps buffers out of each other's cache sets.
int64_t room_for(const Buffer& buffer) {
  const int64_t unit = backend(buffer.device).alignment();
  return (ceil_div(buffer.bytes, unit) | 1) * unit;
}

}  // namespace

ArenaLayout lay_out_arena(const Tape& tape) {
  constexpr int64_t kUnplaced = -1;
  std::vector<const Step*> last_user(tape.buffers.size());
  for (const Step& step : tape.steps) for_each_ref(step, [&](const Ref& ref) { last_user[ref.buffer] = &step; });

  ArenaLayout layout{std::vector(tape.buffers.size(), kUnplaced)};
  std::map<Device, Space> spaces;
  for (const Step& step : tape.steps) {
    for_each_ref(step, [&](const Ref& ref) {
      const Buffer& buffer = tape.buffers[ref.buffer];
      int64_t& offset = layout.offsets[ref.buffer];
      if (tape.is_temporary(ref) && offset == kUnplaced) offset = spaces[buffer.device].take(room_for(buffer));
    });
    for_each_ref(step, [&](const Ref& ref) {
      if (!tape.is_temporary(ref) || last_user[ref.buffer] != &step) return;
      last_user[ref.buffer] = nullptr;
      const Buffer& buffer = tape.buffers[ref.buffer];
      spaces[buffer.device].give_back(layout.offsets[ref.buffer], room_for(buffer));
    });
  }
  layout.bytes[Device::cpu] = 0;
  for (const Buffer& buffer : tape.buffers) layout.bytes[buffer.device] = spaces[buffer.device].size();
  std::ranges::replace(layout.offsets, kUnplaced, 0);
  return layout;
}

}  // namespace ebb::detail::planning
