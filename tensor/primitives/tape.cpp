#include <algorithm>
#include <ebb/tensor/primitives/tape.hpp>
#include <functional>
#include <ranges>

namespace ebb::detail::planning {
namespace {

/// Whether the kernel can do without this output, which only a gradient would read.
bool is_optional(const Step& step, size_t output) {
  if (const Chain* chain = step.chain(); chain != nullptr && output >= step.outputs.size() - chain->links.size())
    return true;
  return (step.is<CrossEntropy>() && output == CrossEntropy::slopes.index) ||
         (step.is<MaxPool>() && output == MaxPool::positions.index) ||
         (step.is<Recurrent>() && output == Recurrent::activations.index);
}

}  // namespace

bool Step::reads(size_t buffer) const { return std::ranges::find(inputs, buffer, &Ref::buffer) != inputs.end(); }
bool Step::writes(size_t buffer) const { return std::ranges::find(outputs, buffer, &Ref::buffer) != outputs.end(); }

bool Step::conflicts_with(const Step& other) const {
  const auto is_written = [&](const Ref& ref) { return ref.exists() && other.writes(ref.buffer); };
  const auto is_used = [&](const Ref& ref) { return is_written(ref) || (ref.exists() && other.reads(ref.buffer)); };
  return std::ranges::any_of(inputs, is_written) || std::ranges::any_of(outputs, is_used);
}

StepArrays::StepArrays(const Step& step) : input_count_(step.inputs.size()) {
  for (const auto* refs : {&step.inputs, &step.outputs}) {
    for (const Ref& ref : *refs) arrays_.push_back(ref.exists() ? &ref.array : nullptr);
  }
}

size_t Tape::add(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return buffers.size() - 1;
}

Ref Tape::add_vector(Buffer::Kind kind, Device device, DType dtype, int64_t count) {
  return {add({kind, device, count * element_size(dtype)}), 0, {{}, dtype, {count}, {1}}};
}

bool Tape::covers_buffer(const Ref& ref) const {
  return ref.offset == 0 && ref.shift == kAbsent && is_dense(ref.array) &&
         ref.array.numel() * element_size(ref.array.dtype) == buffers[ref.buffer].bytes;
}

std::vector<Uses> Tape::uses() const {
  std::vector<Uses> all(buffers.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const Ref& ref : steps[i].inputs) {
      if (ref.exists()) all[ref.buffer].readers.push_back(i);
    }
    for (const Ref& ref : steps[i].outputs) {
      if (ref.exists()) all[ref.buffer].writers.push_back(i);
    }
  }
  return all;
}

void Tape::sweep() { std::erase_if(steps, std::mem_fn(&Step::is_dropped)); }

void drop_dead_work(Tape& tape) {
  std::vector<bool> is_read(tape.buffers.size());
  const auto is_live = [&](const Ref& ref) { return ref.exists() && (is_read[ref.buffer] || !tape.is_temporary(ref)); };
  for (Step& step : std::views::reverse(tape.steps)) {
    if (!step.is<HostCode>() && std::ranges::none_of(step.outputs, is_live)) {
      step.drop();
      continue;
    }
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      if (is_optional(step, i) && !is_live(step.outputs[i])) step.outputs[i] = {};
    }
    const auto mark = [&](const Ref& ref) {
      if (ref.exists()) is_read[ref.buffer] = true;
    };
    std::ranges::for_each(step.inputs, mark);
    if (step.is<HostCode>() || step.is<OptimizerStep>()) std::ranges::for_each(step.outputs, mark);
  }
  tape.sweep();
}

}  // namespace ebb::detail::planning
