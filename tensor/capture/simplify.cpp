#include <algorithm>
#include <ebb/tensor/capture/passes.hpp>

namespace ebb::detail::planning {
namespace {

bool keeps_bytes(const Step& step) {
  if (!step.is<Copy>()) return false;
  const Array& from = step[Copy::source].array;
  const Array& to = step[Copy::result].array;
  return from.dtype == to.dtype && from.shape == to.shape && same_layout(to.shape, from.strides, to.strides);
}

/// Makes all uses of the buffer `old` go to the start of `target`. Its writers stay in order, and its readers do not.
void redirect(Tape& tape, std::vector<Uses>& uses, size_t old, const Ref& target) {
  for (const auto list : {&Uses::readers, &Uses::writers}) {
    for (const size_t step : uses[old].*list) {
      for_each_ref(tape.steps[step], [&](Ref& ref) {
        if (ref.buffer == old) ref = {target.buffer, target.offset + ref.offset, ref.array, ref.shift};
      });
      (uses[target.buffer].*list).push_back(step);
    }
  }
}

bool is_written_within(const Uses& uses, size_t after, size_t last) {
  const auto next = std::ranges::upper_bound(uses.writers, after);
  return next != uses.writers.end() && *next <= last;
}

}  // namespace

void drop_copies(Tape& tape) {
  std::vector<Uses> uses = tape.uses();
  for (size_t i = 0; i < tape.steps.size(); ++i) {
    Step& step = tape.steps[i];
    if (!keeps_bytes(step) || step[Copy::source].shift != kAbsent || !tape.covers_buffer(step[Copy::result])) continue;
    const Ref from = step[Copy::source];
    const Ref to = step[Copy::result];
    Uses& of_copy = uses[to.buffer];
    if (of_copy.writers.size() != 1 || (tape.is_temporary(to) && of_copy.readers.empty())) continue;

    const Buffer& destination = tape.buffers[to.buffer];
    const bool can_read_source =
        tape.is_temporary(to) && !is_written_within(uses[from.buffer], i, of_copy.readers.back());
    const bool can_write_result = destination.kind == Buffer::Kind::result && tape.is_temporary(from) &&
                                  tape.covers_buffer(from) &&
                                  !is_written_within(uses[from.buffer], i, tape.steps.size());
    if (!can_read_source && !can_write_result) continue;
    step.drop();
    of_copy.writers.clear();
    can_read_source ? redirect(tape, uses, to.buffer, from) : redirect(tape, uses, from.buffer, to);
  }
  tape.sweep();
}

}  // namespace ebb::detail::planning
