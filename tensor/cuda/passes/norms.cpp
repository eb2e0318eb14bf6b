#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/cuda/fusions.hpp>
#include <ebb/tensor/cuda/passes/growth.hpp>
#include <ebb/tensor/cuda/passes/passes.hpp>

namespace ebb::detail::planning {
namespace {

using cuda::FusedNorm;
using cuda::FusedNormGrad;

/// The flat map that has written an input, or null.
Step* map_before(const Dataflow& flow, const Step& step, const Ref& input, MapOp op) {
  Step* map = flow.last_writer(step, input);
  return map != nullptr && is_flat(*map, op, input.array.dtype) && is_same_run((*map)[Map::result], input) ? map
                                                                                                           : nullptr;
}

/// The step that alone reads a result, or null.
Step* only_reader(const Dataflow& flow, const Step& step, const Ref& result) {
  Step* reader = flow.next_user(step, result);
  return reader != nullptr && flow.serves_only(step, result, *reader) ? reader : nullptr;
}

bool narrows(const Step& step, const Ref& wide) {
  return step.is<Copy>() && is_flat(step) && is_same_run(step[Copy::source], wide) && wide.array.dtype == DType::f32 &&
         is_half(step[Copy::result].array.dtype);
}

/// Takes in the sum of the step's first result and another tensor, which becomes `addend`.
void absorb_addition(const Dataflow& flow, Growth& norm, Input addend, std::initializer_list<Input> in_place) {
  const Ref result = norm[Output{0}];
  Step* sum = only_reader(flow, norm.step(), result);
  if (sum == nullptr || !is_flat(*sum, MapOp::add, result.array.dtype)) return;
  const size_t own = is_same_run(sum->inputs[0], result) ? 0 : 1;
  if (!is_same_run(sum->inputs[own], result)) return;
  const auto edit = [&](Step& joined) {
    set_operand(joined, addend, shaped_as(sum->inputs[1 - own], result));
    joined.outputs[0] = shaped_as((*sum)[Map::result], result);
  };
  norm.absorb(*sum, edit, in_place);
}

void absorb_running_statistics(const Dataflow& flow, Growth& norm, FusedNorm& fused) {
  Step* update = flow.next_user(norm.step(), norm[Norm::statistics]);
  if (update == nullptr || !update->is<RunningStatistics>() ||
      !is_same_run((*update)[RunningStatistics::statistics], norm[Norm::statistics])) {
    return;
  }
  const auto running = std::get<RunningStatistics>(update->primitive);
  constexpr size_t kFirst = FusedNorm::residual.index + 1;
  const auto edit = [&](Step& joined) {
    for (size_t i = 0; i < update->outputs.size(); ++i) {
      set_operand(joined, Input{kFirst + i}, update->outputs[i]);
      set_operand(joined, Output{FusedNorm::running_mean.index + i}, update->outputs[i]);
    }
  };
  if (norm.absorb(*update, edit, {{kFirst}, {kFirst + 1}, {kFirst + 2}})) fused.running = running;
}

void absorb_summand(const Dataflow& flow, Growth& norm) {
  const Ref source = norm[Norm::source];
  Step* sum = map_before(flow, norm.step(), source, MapOp::add);
  if (sum == nullptr) return;
  norm.absorb(*sum, [&](Step& joined) {
    joined[Norm::source] = shaped_as(sum->inputs[0], source);
    set_operand(joined, FusedNorm::summand, shaped_as(sum->inputs[1], source));
    set_operand(joined, FusedNorm::sum, source);
  });
}

/// Has the step write what `reader` would make of its result.
bool absorb_last(Growth& norm, Step& reader) {
  const Ref result = norm[Norm::result];
  return norm.absorb(reader, [&](Step& joined) { joined[Norm::result] = shaped_as(reader.outputs[0], result); });
}

void fuse_forward(Dataflow& flow, Step& step) {
  FusedNorm fused{std::get<Norm>(step.primitive), step[Norm::result].array.dtype};
  Growth norm(flow, step, fused.name);
  if (fused.dim == 1) absorb_summand(flow, norm);
  absorb_addition(flow, norm, FusedNorm::residual, {});
  if (Step* relu = only_reader(flow, norm.step(), norm[Norm::result]);
      relu != nullptr && is_flat(*relu, MapOp::relu, fused.dtype) && is_same_run(relu->inputs[0], norm[Norm::result])) {
    fused.has_relu = absorb_last(norm, *relu);
  }
  if (Step* cast = only_reader(flow, norm.step(), norm[Norm::result]);
      cast != nullptr && narrows(*cast, norm[Norm::result]))
    absorb_last(norm, *cast);
  if (fused.dim == 0) absorb_running_statistics(flow, norm, fused);
  for (const Input input : {Norm::source, Input(FusedNorm::summand), Input(FusedNorm::residual)}) norm.skip_cast(input);
  norm.finish(fused);
  if (norm.has_grown()) cuda::count(cuda::FastPath::norm_fusion);
}

void absorb_gate(const Dataflow& flow, Growth& grad) {
  const Ref upstream = grad[NormGrad::upstream];
  Step* gate = map_before(flow, grad.step(), upstream, MapOp::relu_grad);
  if (gate == nullptr) return;
  const bool is_needed = !flow.serves_only(*gate, upstream, grad.step());
  grad.absorb(*gate, [&](Step& joined) {
    joined[NormGrad::upstream] = shaped_as(gate->inputs[0], upstream);
    set_operand(joined, FusedNormGrad::gate, shaped_as(gate->inputs[1], upstream));
    if (is_needed) set_operand(joined, FusedNormGrad::gated, upstream);
  });
}

void absorb_narrowing(const Dataflow& flow, Growth& grad) {
  const Ref result = grad[NormGrad::source_grad];
  for (Step* cast : flow.readers_after(grad.step(), result)) {
    if (!narrows(*cast, result)) continue;
    const bool is_needed = !flow.serves_only(grad.step(), result, *cast);
    const Output place = is_needed ? FusedNormGrad::narrowed : NormGrad::source_grad;
    grad.absorb(*cast, [&](Step& joined) { set_operand(joined, place, shaped_as((*cast)[Copy::result], result)); },
                {FusedNormGrad::addend});
    return;
  }
}

void fuse_backward(Dataflow& flow, Step& step) {
  const FusedNormGrad fused{std::get<NormGrad>(step.primitive), step[NormGrad::source_grad].array.dtype};
  Growth grad(flow, step, NormGrad::name);
  absorb_gate(flow, grad);
  for (const Input input : {NormGrad::upstream, NormGrad::source}) grad.skip_cast(input);
  absorb_addition(flow, grad, FusedNormGrad::addend, {FusedNormGrad::addend});
  absorb_narrowing(flow, grad);
  grad.finish(fused);
  if (grad.has_grown()) cuda::count(cuda::FastPath::norm_fusion);
}

}  // namespace

void fuse_norms(Tape& tape, Device gpu) {
  Dataflow flow(tape);
  for (Step& step : tape.steps) {
    if (step.device == gpu && step.is<Norm>()) fuse_forward(flow, step);
    if (step.device == gpu && step.is<NormGrad>()) fuse_backward(flow, step);
  }
}

}  // namespace ebb::detail::planning
