#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/cpu/passes.hpp>
#include <map>
#include <utility>

namespace ebb::detail::planning {
namespace {

std::optional<cpu::Packing> packing_for(const Step& step) {
  if (step.device != Device::cpu || !(step.is<Gemm>() || step.is<Conv>())) return {};
  const StepArrays arrays(step);
  return step.is<Gemm>() ? cpu::packing_for(std::get<Gemm>(step.primitive), arrays.operands())
                         : cpu::packing_for(std::get<Conv>(step.primitive), arrays.operands());
}

/// Equal for the same weight in the same format.
std::vector<int64_t> key_for(const Ref& weight, cpu::Packing::Format format) {
  std::vector<int64_t> key{static_cast<int64_t>(weight.buffer), weight.offset, static_cast<int64_t>(format)};
  for (const IntList* list : {&weight.array.shape, &weight.array.strides})
    key.insert(key.end(), list->begin(), list->end());
  return key;
}

}  // namespace

void pack_weights(Tape& tape) {
  const std::vector<Uses> uses = tape.uses();
  std::map<std::vector<int64_t>, Ref> packed;  // a loop over time meets one weight again and again
  for (Step& step : tape.steps) {
    std::optional<cpu::Packing> packing = packing_for(step);
    if (!packing || !tape.is_steady(uses, step[packing->input])) continue;
    const Ref& weight = step[packing->input];
    Ref& panels = packed[key_for(weight, packing->format)];
    if (!panels.exists()) {
      const DType dtype = weight.array.dtype;
      panels = tape.add_vector(Buffer::Kind::owned, Device::cpu, dtype, packing->bytes / element_size(dtype));
      tape.setup.push_back({HostCode{"pack", std::move(packing->pack)}, Device::cpu, {weight}, {panels}});
    }
    step.inputs.resize((step.is<Gemm>() ? Gemm::packed : Conv::packed).index);
    step.inputs.push_back(panels);
  }
}

}  // namespace ebb::detail::planning
