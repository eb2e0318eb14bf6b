#include <algorithm>
#include <ebb/tensor/cuda/passes.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <ebb/tensor/primitives/philox.hpp>

namespace ebb::detail::planning {
namespace {

/// `total += product`, in the product's own layout.
bool adds_to_total(const Step& sum, const Step& product) {
  const auto* map = std::get_if<Map>(&sum.primitive);
  if (map == nullptr || map->op != MapOp::add || is_half(map->dtype) || !is_floating_point(map->dtype)) return false;
  const Ref& total = sum.outputs[0];
  const Ref& term = sum.inputs[1];
  const auto same_walk = [&](const Ref& ref) {
    return ref.array.shape == total.array.shape &&
           same_layout(total.array.shape, ref.array.strides, total.array.strides);
  };
  return sum.inputs[0].buffer == total.buffer && sum.inputs[0].offset == total.offset && same_walk(sum.inputs[0]) &&
         term.buffer == product.outputs[0].buffer && same_walk(term) && !product.reads(total.buffer);
}

/// A graph reads an argument from a fixed place, to which each replay copies it first.
void stage_arguments(Tape& tape) {
  const std::vector<Uses> uses = tape.uses();
  std::vector<Step> before;
  for (size_t index = 0; index < uses.size(); ++index) {
    const Buffer argument = tape.buffers[index];
    if (argument.kind != Buffer::Kind::argument || !argument.address_varies || argument.device != Device::cuda)
      continue;
    if (uses[index].readers.empty() && uses[index].writers.empty()) continue;
    const size_t staged = tape.add({Buffer::Kind::temporary, Device::cuda, argument.bytes});
    for (Step& step : tape.steps) {
      for_each_ref(step, [&](Ref& ref) { ref.buffer = ref.buffer == index ? staged : ref.buffer; });
    }
    Array elements = argument.geometry;
    for (int64_t dim = 0; dim < elements.rank(); ++dim) {
      if (elements.strides[dim] == 0) elements.shape[dim] = std::min<int64_t>(elements.shape[dim], 1);
    }
    const Ref given{index, 0, elements};
    const Ref copy{staged, 0, elements};
    before.push_back({Copy{}, Device::cuda, {given}, {copy}});
    if (!uses[index].writers.empty()) tape.steps.push_back({Copy{}, Device::cuda, {copy}, {given}});
  }
  tape.steps.insert(tape.steps.begin(), before.begin(), before.end());
}

/// The host takes the counters for a draw, and uploads where they start.
void draw_on_host(Tape& tape) {
  std::vector<Step> steps;
  for (Step& step : tape.steps) {
    if (step.is<Random>() && step.device == Device::cuda) {
      const Ref start = tape.add_vector(Buffer::Kind::temporary, Device::cpu, DType::i64, 2);
      const auto take = [count = step.outputs[0].array.numel()](const Operands& operands) {
        const Draw draw = begin_draw(operands.out[1]->as<int64_t>(), count);
        std::ranges::copy(std::array{static_cast<int64_t>(draw.seed), draw.first_counter},
                          operands.out[0]->as<int64_t>());
      };
      steps.push_back({HostCode{"counters", take}, Device::cpu, {}, {start, step.outputs[1]}});
      step.inputs = {tape.add_vector(Buffer::Kind::temporary, Device::cuda, DType::i64, 2)};
      step.outputs.pop_back();
      steps.push_back({Transfer{true}, Device::cuda, {start}, step.inputs});
    }
    steps.push_back(std::move(step));
  }
  tape.steps = std::move(steps);
}

bool is_collective(const Step& step) { return step.is<HostCode>() && std::get<HostCode>(step.primitive).is_collective; }

/// What a graph cannot hold goes first, unless it has to wait for the GPU.
void put_host_first(Tape& tape) {
  std::vector<bool> is_read(tape.buffers.size());
  std::vector<bool> is_written(tape.buffers.size());
  const auto touches = [](const std::vector<Ref>& refs, const std::vector<bool>& marked) {
    return std::ranges::any_of(refs, [&](const Ref& ref) { return ref.exists() && marked[ref.buffer]; });
  };
  std::vector<Step> first;
  std::vector<Step> later;
  for (Step& step : tape.steps) {
    const bool stays = suits_graph(tape, step) || is_collective(step) || touches(step.inputs, is_written) ||
                       touches(step.outputs, is_written) || touches(step.outputs, is_read);
    if (stays) {
      for_each_ref(step, [&](const Ref& ref) { (step.writes(ref.buffer) ? is_written : is_read)[ref.buffer] = true; });
    }
    (stays ? later : first).push_back(std::move(step));
  }
  std::ranges::move(later, std::back_inserter(first));
  tape.steps = std::move(first);
}

}  // namespace

void fold_sums(Tape& tape) {
  const std::vector<Uses> uses = tape.uses();
  for (size_t i = 0; i < tape.steps.size(); ++i) {
    Step& product = tape.steps[i];
    auto* gemm = std::get_if<Gemm>(&product.primitive);
    if (gemm == nullptr || product.device != Device::cuda || product.inputs[2].exists()) continue;
    const Uses& of_result = uses[product.outputs[0].buffer];
    if (!tape.is_temporary(product.outputs[0]) || of_result.writers.size() != 1 || of_result.readers.size() != 1)
      continue;
    Step& sum = tape.steps[of_result.readers[0]];
    if (!adds_to_total(sum, product) || !tape.covers_buffer(sum.inputs[1])) continue;
    const auto is_in_the_way = [&](const Step& step) { return step.conflicts_with(sum); };
    if (std::any_of(&product + 1, &sum, is_in_the_way)) continue;
    gemm->beta = 1;
    product.inputs[2] = product.outputs[0] = {sum.outputs[0].buffer, sum.outputs[0].offset, product.outputs[0].array};
    sum.drop();
  }
  tape.sweep();
}

bool suits_graph(const Tape& tape, const Step& step) {
  bool address_varies = false;
  for_each_ref(step, [&](const Ref& ref) { address_varies |= tape.buffers[ref.buffer].address_varies; });
  return step.device == Device::cuda && !step.is<Transfer>() && !step.is<HostCode>() && !address_varies;
}

void arrange_for_graphs(Tape& tape) {
  stage_arguments(tape);
  draw_on_host(tape);
  put_host_first(tape);
}

}  // namespace ebb::detail::planning
