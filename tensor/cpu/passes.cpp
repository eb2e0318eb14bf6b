#include <cmath>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cpu/kernels.hpp>
#include <ebb/tensor/primitives/chain_fusion.hpp>
#include <ebb/tensor/primitives/dataflow.hpp>

namespace ebb::detail::cpu {
namespace {

using namespace planning;

bool is_map(const Step& step, MapOp op) {
  return step.is<Map>() && step.device == Device::cpu && std::get<Map>(step.primitive).op == op;
}

/// The pieces then need no zeros beneath them, and can be links. A sum with 0 stays one, since it turns -0 into 0.
void write_gradient_slices_once(Tape& tape) {
  Dataflow flow(tape);
  for (Step& zeros : tape.steps) {
    const std::vector<GradientSlice> slices = slices_after(flow, zeros);
    if (slices.empty() || zeros.device != Device::cpu || std::signbit(std::get<Fill>(zeros.primitive).value.real()))
      continue;
    flow.drop(zeros);
    for (const auto& [step, term] : slices) {
      if (step->is<Map>())
        flow.replace(*step, {Map{MapOp::add, term.array.dtype}, Device::cpu, {term, {}}, step->outputs});
    }
  }
}

/// The result of relu6 tells as much as its argument, which then need not be kept.
void mask_by_results(Tape& tape) {
  Dataflow flow(tape);
  for (const Step& clamp : tape.steps) {
    if (!is_map(clamp, MapOp::relu6)) continue;
    const Ref& argument = clamp[Map::argument(0)];
    const Ref& result = clamp[Map::result];
    for (Step* mask : flow.readers_after(clamp, argument)) {
      if (!is_map(*mask, MapOp::relu6_grad)) continue;
      const Ref& read = (*mask)[Map::argument(1)];
      if (!read.starts_with(argument) || !same_geometry(read.array, argument.array) || mask->writes(result.buffer) ||
          flow.is_written_between(argument, clamp, *mask) || flow.is_written_between(result, clamp, *mask)) {
        continue;
      }
      Step changed = *mask;
      changed[Map::argument(1)] = result;
      flow.replace(*mask, std::move(changed));
    }
  }
}

/// A gradient that takes the place of an input which nothing else needs is written to lines that are in the cache.
void overwrite_spent_inputs(Tape& tape) {
  std::vector<Uses> uses = tape.uses();
  for (size_t i = 0; i < tape.steps.size(); ++i) {
    const Step& step = tape.steps[i];
    if (step.device != Device::cpu || !(step.is<NormGrad>() || step.is<MeanCrossEntropyGrad>())) continue;
    const Ref spent = step[step.is<NormGrad>() ? NormGrad::upstream : MeanCrossEntropyGrad::logits];
    const Ref result = step.outputs[0];
    const auto is_whole = [&](const Ref& ref) { return tape.is_temporary(ref) && tape.covers_buffer(ref); };
    Uses& of_spent = uses[spent.buffer];
    if (!is_whole(spent) || !is_whole(result) || !is_same_run(spent, spent.with(result.array)) ||
        std::ranges::max(of_spent.readers) > i || std::ranges::max(of_spent.writers) >= i ||
        std::ranges::count(step.inputs, spent.buffer, &Ref::buffer) > 1 || uses[result.buffer].writers[0] < i) {
      continue;
    }
    for (const auto list : {&Uses::readers, &Uses::writers}) {
      for (const size_t user : uses[result.buffer].*list) {
        for_each_ref(tape.steps[user],
                     [&](Ref& ref) { ref.buffer = ref.buffer == result.buffer ? spent.buffer : ref.buffer; });
        (of_spent.*list).push_back(user);
      }
    }
  }
}

std::optional<DType> link_dtype(const Step& step) {
  const auto* map = std::get_if<Map>(&step.primitive);
  const Array& result = step.outputs[0].array;
  if (map == nullptr) {
    const DType source = step[Copy::source].array.dtype;
    const bool is_exact = source == DType::boolean || widened(source) == DType::f32;
    if (!is_exact || (source == result.dtype && is_dense(result))) return {};
  }
  const DType dtype = widened(map != nullptr ? map->dtype : result.dtype);
  return dtype == DType::f32 || dtype == DType::f64 ? std::optional(dtype) : std::nullopt;
}

bool calls_epilogue(const Primitive& primitive) {
  return std::visit([]<class P>(const P&) { return CallsEpilogue<P>; }, primitive);
}

}  // namespace

void optimize(Tape& tape) {
  write_gradient_slices_once(tape);
  mask_by_results(tape);
  fuse_chains(tape,
              {.device = Device::cpu, .dtype_for = link_dtype, .takes_epilogue = calls_epilogue, .takes_gaps = true});
  overwrite_spent_inputs(tape);
}

}  // namespace ebb::detail::cpu
