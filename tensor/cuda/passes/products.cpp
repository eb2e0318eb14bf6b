#include <algorithm>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cuda/fusions.hpp>
#include <ebb/tensor/cuda/passes/growth.hpp>
#include <ebb/tensor/cuda/passes/passes.hpp>
#include <ebb/tensor/primitives/reduce_plan.hpp>

namespace ebb::detail::planning {
namespace {

using cuda::FusedGemm;
using Tail = FusedGemm::Tail;

/// `total += product`, in the product's own layout.
bool adds_to_total(const Step& sum, const Step& product) {
  const auto* map = sum.is<Map>() ? &std::get<Map>(sum.primitive) : nullptr;
  if (map == nullptr || map->op != MapOp::add || is_half(map->dtype) || !is_floating_point(map->dtype)) return false;
  const Ref& total = sum[Map::result];
  const Ref& term = sum[Map::argument(1)];
  const auto same_walk = [&](const Ref& ref) {
    return ref.array.shape == total.array.shape &&
           same_layout(total.array.shape, ref.array.strides, total.array.strides);
  };
  return sum[Map::argument(0)].starts_with(total) && same_walk(sum[Map::argument(0)]) &&
         term.buffer == product[Gemm::result].buffer && same_walk(term) && !product.reads(total.buffer);
}

/// Takes in a map of the step's result, if that is its next user.
bool absorb_map(const Dataflow& flow, Growth& step, MapOp op) {
  const Ref result = step[Output{0}];
  Step* map = flow.next_user(step.step(), result);
  if (map == nullptr || !is_flat(*map, op, result.array.dtype) || !is_same_run((*map)[Map::argument(0)], result))
    return false;
  const bool is_needed = !flow.serves_only(step.step(), result, *map);
  if (is_needed && op != MapOp::gelu_tanh) return false;
  return step.absorb(*map, [&](Step& joined) {
    joined.outputs[0] = shaped_as((*map)[Map::result], result);
    if (is_needed) set_operand(joined, FusedGemm::second, result);
    if (op == MapOp::gelu_tanh_grad)
      set_operand(joined, FusedGemm::argument, shaped_as((*map)[Map::argument(1)], result));
  });
}

/// Whether `step` adds up a matrix along `dim`, in whatever shape it sees that.
bool sums_along(const Step& step, const Ref& matrix, int64_t dim) {
  if (!step.is<Reduce>() || std::get<Reduce>(step.primitive).op != ReduceOp::sum) return false;
  const Ref& source = step[Reduce::source];
  const ReducePlan plan(std::get<Reduce>(step.primitive), source.array);
  const auto walks = [&](const Loop& loop, int64_t along) {
    return loop.depth() == 1 && loop.size(0) == matrix.array.shape[along] &&
           loop.strides(0)[0] == matrix.array.strides[along];
  };
  return source.starts_with(matrix) && source.array.dtype == matrix.array.dtype &&
         step[Reduce::result].array.dtype == matrix.array.dtype && walks(plan.reduced, dim) &&
         walks(plan.kept, 1 - dim);
}

/// A bias's gradient is the sum of a factor of the weight's gradient.
bool absorb_sum(const Dataflow& flow, Growth& product, Input factor, int64_t inner) {
  const Ref matrix = product[factor];
  for (Step* sum : flow.readers_after(product.step(), matrix)) {
    if (!sums_along(*sum, matrix, inner) || flow.is_written_between(matrix, product.step(), *sum)) continue;
    return product.absorb(*sum, [&](Step& joined) { set_operand(joined, FusedGemm::second, (*sum)[Reduce::result]); },
                          {Gemm::addend});
  }
  return false;
}

Tail absorb_tail(const Dataflow& flow, Growth& product, const Gemm& gemm) {
  if (product[Gemm::addend].exists() && !product.step().reads(product[Gemm::result].buffer) &&
      absorb_map(flow, product, MapOp::relu))
    return Tail::relu;
  // cublasLt's GELU has a rough tanh, which only halves do not notice.
  if (is_half(product[Gemm::result].array.dtype)) {
    if (absorb_map(flow, product, MapOp::gelu_tanh)) return Tail::gelu;
    if (absorb_map(flow, product, MapOp::gelu_tanh_grad)) return Tail::gelu_grad;
  }
  if (absorb_sum(flow, product, Gemm::a, gemm.transposes_a ? 0 : 1)) return Tail::sum_a;
  return absorb_sum(flow, product, Gemm::b, gemm.transposes_b ? 1 : 0) ? Tail::sum_b : Tail::none;
}

}  // namespace

void fold_sums(Tape& tape, Device gpu) {
  const std::vector<Uses> uses = tape.uses();
  for (size_t i = 0; i < tape.steps.size(); ++i) {
    Step& product = tape.steps[i];
    auto* gemm = std::get_if<Gemm>(&product.primitive);
    if (gemm == nullptr || product.device != gpu || product[Gemm::addend].exists() || product.renewal != kAbsent)
      continue;
    const Uses& of_result = uses[product[Gemm::result].buffer];
    if (!tape.is_temporary(product[Gemm::result]) || of_result.writers.size() != 1 || of_result.readers.size() != 1)
      continue;
    Step& sum = tape.steps[of_result.readers[0]];
    if (!adds_to_total(sum, product) || !tape.covers_buffer(sum[Map::argument(1)])) continue;
    const auto is_in_the_way = [&](const Step& step) { return step.conflicts_with(sum); };
    if (std::any_of(&product + 1, &sum, is_in_the_way)) continue;
    gemm->beta = 1;
    product[Gemm::addend] = product[Gemm::result] = sum[Map::result].with(product[Gemm::result].array);
    sum.drop();
  }
  tape.sweep();
}

void fuse_products(Tape& tape, Device gpu) {
  Dataflow flow(tape);
  for (Step& step : tape.steps) {
    if (!step.is<Gemm>() || step.device != gpu) continue;
    const Array& result = step[Gemm::result].array;
    if (result.rank() != 2 || result.numel() == 0 || widened(result.dtype) != DType::f32) continue;
    const Gemm gemm = std::get<Gemm>(step.primitive);
    Growth product(flow, step, step[Gemm::addend].exists() ? "matmul + add" : "matmul");
    const Tail tail = absorb_tail(flow, product, gemm);
    product.finish(FusedGemm{gemm, tail});
  }
}

void fuse_convolutions(Tape& tape, Device gpu) {
  Dataflow flow(tape);
  for (Step& step : tape.steps) {
    if (!step.is<Conv>() || step.device != gpu || !step[Conv::bias].exists() || step[Conv::input].array.numel() == 0)
      continue;
    const cuda::FusedConv fused{std::get<Conv>(step.primitive), true};
    Growth conv(flow, step, Conv::name);
    absorb_map(flow, conv, MapOp::relu);
    conv.finish(fused);
  }
}

}  // namespace ebb::detail::planning
