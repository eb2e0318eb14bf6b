#include <deque>
#include <ebb/tensor/core/check.hpp>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cuda/fusions.hpp>
#include <ebb/tensor/cuda/passes/growth.hpp>
#include <ebb/tensor/cuda/passes/passes.hpp>

namespace ebb::detail::planning {
namespace {

using cuda::CopyBatch;

/// A copy that moves lengthens a tensor's life. Past this size, a launch costs nothing beside the copying anyway.
constexpr int64_t kMostBatchBytes = int64_t{64} << 20;
constexpr size_t kOpenBatches = 4;

int64_t bytes_moved(const Step& step) {
  int64_t bytes = 0;
  for_each_ref(step, [&](const Ref& ref) { bytes += ref.array.numel() * element_size(ref.array.dtype); });
  return bytes;
}

bool can_join_batch(const Step& step) {
  if (step.is<Copy>()) return CopyBatch::admits(&step[Copy::source].array, step[Copy::result].array);
  return step.is<Fill>() && std::get<Fill>(step.primitive).value == Scalar(0) &&
         CopyBatch::admits(nullptr, step[Fill::result].array);
}

/// The batch's new place, or null.
Step* add_to_batch(const Tape& tape, Dataflow& flow, Step& batch, Step& copy) {
  if (batch.outputs.size() == CopyBatch::kMaxCopies || bytes_moved(batch) + bytes_moved(copy) > kMostBatchBytes ||
      suits_graph(tape, batch) != suits_graph(tape, copy) || batch.conflicts_with(copy)) {
    return nullptr;
  }
  Step joined = batch;
  joined.inputs.resize(joined.outputs.size());
  joined.inputs.push_back(copy.is<Copy>() ? copy[Copy::source] : Ref());
  joined.outputs.push_back(copy.outputs[0]);
  joined.primitive = fusion_of(join({joined.outputs.size(), " copies"}), CopyBatch());
  return flow.join(batch, copy, std::move(joined));
}

/// A scatter without a base starts by clearing its result, which a batch can do for it.
void split_off_clearing(Tape& tape, Device gpu) {
  std::vector<Step> steps;
  for (Step& step : tape.steps) {
    if (step.device == gpu && step.is<Scatter>() && step.inputs.size() == Scatter::base.index &&
        !is_half(step[Scatter::result].array.dtype) && !step.reads(step[Scatter::result].buffer)) {
      steps.push_back({Fill{0}, gpu, {}, {step[Scatter::result]}});
      set_operand(step, Scatter::base, step[Scatter::result]);
    }
    steps.push_back(std::move(step));
  }
  tape.steps = std::move(steps);
}

}  // namespace

void batch_copies(Tape& tape, Device gpu) {
  split_off_clearing(tape, gpu);
  Dataflow flow(tape);
  std::deque<Step*> open;  // the last to have grown is first
  for (Step& step : tape.steps) {
    if (step.device != gpu || !can_join_batch(step)) continue;
    Step* place = nullptr;
    for (auto batch = open.begin(); batch != open.end(); ++batch) {
      place = add_to_batch(tape, flow, **batch, step);
      if (place == nullptr) continue;
      open.erase(batch);
      break;
    }
    open.push_front(place != nullptr ? place : &step);
    if (open.size() > kOpenBatches) open.pop_back();
  }
}

}  // namespace ebb::detail::planning
