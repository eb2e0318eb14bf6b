#include <algorithm>
#include <ebb/tensor/capture/passes.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <utility>

namespace ebb::detail::planning {
namespace {

bool is_steady(const Tape& tape, const std::vector<Uses>& uses, const Ref& ref) {
  if (!ref.exists()) return true;
  const Buffer::Kind kind = tape.buffers[ref.buffer].kind;
  return kind == Buffer::Kind::owned || (kind == Buffer::Kind::external && uses[ref.buffer].writers.empty());
}

/// Only the cheap kinds, since each result is kept for good. A product of two externals is more likely the step itself.
bool is_preparation(const Step& step) {
  return step.is<Fill>() || step.is<Copy>() || step.is<Map>() || step.is<Transfer>();
}

std::optional<cpu::Packing> packing_for(const Step& step) {
  if (step.device != Device::cpu || !(step.is<Gemm>() || step.is<Conv>())) return {};
  Operands operands{.out = {&step.outputs[0].array}};
  for (size_t i = 0; i < step.inputs.size(); ++i)
    operands.in[i] = step.inputs[i].exists() ? &step.inputs[i].array : nullptr;
  return step.is<Gemm>() ? cpu::packing_for(std::get<Gemm>(step.primitive), operands)
                         : cpu::packing_for(std::get<Conv>(step.primitive), operands);
}

bool same_array(const Ref& a, const Ref& b) {
  return a.buffer == b.buffer && a.offset == b.offset && a.array.shape == b.array.shape &&
         a.array.strides == b.array.strides;
}

}  // namespace

void hoist_steady_work(Tape& tape) {
  const std::vector<Uses> uses = tape.uses();
  for (Step& step : tape.steps) {
    if (!is_preparation(step)) continue;
    const Ref& result = step.outputs[0];
    if (!tape.is_temporary(result) || uses[result.buffer].writers.size() != 1 ||
        !std::ranges::all_of(step.inputs, [&](const Ref& ref) { return is_steady(tape, uses, ref); })) {
      continue;
    }
    tape.buffers[result.buffer].kind = Buffer::Kind::owned;
    tape.setup.push_back(std::exchange(step, {Movement{}, step.device, {}, {}}));
  }
  tape.sweep();
}

void pack_weights(Tape& tape) {
  const std::vector<Uses> uses = tape.uses();
  std::vector<std::pair<cpu::Packing::Format, size_t>> packed;  // with the step of the setup
  for (Step& step : tape.steps) {
    std::optional<cpu::Packing> packing = packing_for(step);
    if (!packing || !is_steady(tape, uses, step.inputs[packing->input])) continue;
    const Ref& weight = step.inputs[packing->input];
    // A loop over time meets one weight again and again.
    auto earlier = std::ranges::find_if(packed, [&](const auto& entry) {
      return entry.first == packing->format && same_array(tape.setup[entry.second].inputs[0], weight);
    });
    if (earlier == packed.end()) {
      earlier = packed.emplace(earlier, packing->format, tape.setup.size());
      const DType dtype = weight.array.dtype;
      const Ref panels = tape.add_vector(Buffer::Kind::owned, Device::cpu, dtype, packing->bytes / element_size(dtype));
      tape.setup.push_back({HostCode{"pack", std::move(packing->pack)}, Device::cpu, {weight}, {panels}});
    }
    step.inputs.resize(kPackedInput);
    step.inputs.push_back(tape.setup[earlier->second].outputs[0]);
  }
}

}  // namespace ebb::detail::planning
