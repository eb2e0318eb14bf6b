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

/// Hands out loans, each to temporaries of about one size, as a backend's cache would its blocks.
class Lender {
 public:
  explicit Lender(std::vector<ArenaLayout::Loan>& loans) : loans_(loans) {}

  size_t take(size_t index, const Buffer& buffer) {
    const auto fits = [&](size_t loan) {
      const int64_t spare = loans_[loan].bytes - buffer.bytes;
      return loans_[loan].device == buffer.device && spare >= 0 && spare <= buffer.bytes / 4;
    };
    size_t loan = loans_.size();
    if (const auto latest = std::find_if(idle_.rbegin(), idle_.rend(), fits); latest != idle_.rend()) {
      loan = *latest;
      idle_.erase(std::next(latest).base());
    } else {
      loans_.push_back({buffer.device, buffer.bytes});
    }
    loans_[loan].buffers.push_back(index);
    return loan;
  }

  void give_back(size_t loan) { idle_.push_back(loan); }

 private:
  std::vector<ArenaLayout::Loan>& loans_;
  std::vector<size_t> idle_;
};

}  // namespace

ArenaLayout lay_out_arena(const Tape& tape, int64_t least_loan) {
  std::vector<const Step*> last_user(tape.buffers.size());
  for (const Step& step : tape.steps) for_each_ref(step, [&](const Ref& ref) { last_user[ref.buffer] = &step; });

  ArenaLayout layout{std::vector(tape.buffers.size(), ArenaLayout::kOutside)};
  std::vector<size_t> loan_of(tape.buffers.size(), kAbsent);
  std::map<Device, Space> spaces;
  Lender lender(layout.loans);
  for (const Step& step : tape.steps) {
    for_each_ref(step, [&](const Ref& ref) {
      const Buffer& buffer = tape.buffers[ref.buffer];
      int64_t& offset = layout.offsets[ref.buffer];
      if (!tape.is_temporary(ref) || offset != ArenaLayout::kOutside || loan_of[ref.buffer] != kAbsent) return;
      if (buffer.bytes >= least_loan && !backend(buffer.device).has_graphs()) {
        loan_of[ref.buffer] = lender.take(ref.buffer, buffer);
      } else {
        offset = spaces[buffer.device].take(room_for(buffer));
      }
    });
    for_each_ref(step, [&](const Ref& ref) {
      if (!tape.is_temporary(ref) || last_user[ref.buffer] != &step) return;
      last_user[ref.buffer] = nullptr;
      const Buffer& buffer = tape.buffers[ref.buffer];
      if (loan_of[ref.buffer] != kAbsent) return lender.give_back(loan_of[ref.buffer]);
      spaces[buffer.device].give_back(layout.offsets[ref.buffer], room_for(buffer));
    });
  }
  layout.bytes[Device::cpu] = 0;
  for (const Buffer& buffer : tape.buffers) layout.bytes[buffer.device] = spaces[buffer.device].size();
  return layout;
}

}  // namespace ebb::detail::planning
