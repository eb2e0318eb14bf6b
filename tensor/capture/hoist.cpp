#include <algorithm>
#include <ebb/tensor/capture/passes.hpp>

namespace ebb::detail::planning {
namespace {

/// Only the cheap kinds, since each result is kept for good. A product of two externals is more likely the step itself.
bool is_preparation(const Step& step) {
  return step.is<Fill>() || step.is<Copy>() || step.is<Map>() || step.is<Transfer>();
}

}  // namespace

void hoist_steady_work(Tape& tape) {
  const std::vector<Uses> uses = tape.uses();
  for (Step& step : tape.steps) {
    if (!is_preparation(step)) continue;
    const Ref& result = step.outputs[0];
    if (!tape.is_temporary(result) || uses[result.buffer].writers.size() != 1 ||
        !std::ranges::all_of(step.inputs, [&](const Ref& ref) { return tape.is_steady(uses, ref); })) {
      continue;
    }
    tape.buffers[result.buffer].kind = Buffer::Kind::owned;
    tape.setup.push_back(step);
    step.drop();
  }
  tape.sweep();
}

}  // namespace ebb::detail::planning
