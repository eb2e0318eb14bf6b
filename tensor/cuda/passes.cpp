#include <algorithm>
#include <ebb/tensor/cuda/passes.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <ebb/tensor/primitives/philox.hpp>

namespace ebb::detail::planning {
namespace {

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
  return sum[Map::argument(0)].buffer == total.buffer && sum[Map::argument(0)].offset == total.offset &&
         same_walk(sum[Map::argument(0)]) && term.buffer == product[Gemm::result].buffer && same_walk(term) &&
         !product.reads(total.buffer);
}

/// A graph reads an argument from a fixed place, to which each replay copies it first.
void stage_arguments(Tape& tape, Device gpu) {
  const std::vector<Uses> uses = tape.uses();
  std::vector<Step> before;
  for (size_t index = 0; index < uses.size(); ++index) {
    const Buffer argument = tape.buffers[index];
    if (argument.kind != Buffer::Kind::argument || !argument.address_varies || argument.device != gpu) continue;
    if (uses[index].readers.empty() && uses[index].writers.empty()) continue;
    const size_t staged = tape.add({Buffer::Kind::temporary, gpu, argument.bytes});
    for (Step& step : tape.steps) {
      for_each_ref(step, [&](Ref& ref) { ref.buffer = ref.buffer == index ? staged : ref.buffer; });
    }
    Array elements = argument.geometry;
    for (int64_t dim = 0; dim < elements.rank(); ++dim) {
      if (elements.strides[dim] == 0) elements.shape[dim] = std::min<int64_t>(elements.shape[dim], 1);
    }
    const Ref given{index, 0, elements};
    const Ref copy{staged, 0, elements};
    before.push_back({Copy{}, gpu, {given}, {copy}});
    if (!uses[index].writers.empty()) tape.steps.push_back({Copy{}, gpu, {copy}, {given}});
  }
  tape.steps.insert(tape.steps.begin(), before.begin(), before.end());
}

/// The host takes the counters for a draw, and uploads where they start.
void draw_on_host(Tape& tape, Device gpu) {
  std::vector<Step> steps;
  for (Step& step : tape.steps) {
    if (step.is<Random>() && step.device == gpu) {
      const Ref start = tape.add_vector(Buffer::Kind::temporary, Device::cpu, DType::i64, 2);
      const auto take = [count = step[Random::result].array.numel()](const Operands& operands) {
        const Draw draw = begin_draw(operands[Random::generator].as<int64_t>(), count);
        std::ranges::copy(std::array{static_cast<int64_t>(draw.seed), draw.first_counter},
                          operands[HostCode::result].as<int64_t>());
      };
      steps.push_back({HostCode{"counters", take}, Device::cpu, {}, {start, step[Random::generator]}});
      step.inputs = {tape.add_vector(Buffer::Kind::temporary, gpu, DType::i64, 2)};
      step.outputs.pop_back();
      steps.push_back({Transfer{Device::cpu, gpu}, gpu, {start}, step.inputs});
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

void fold_sums(Tape& tape, Device gpu) {
  const std::vector<Uses> uses = tape.uses();
  for (size_t i = 0; i < tape.steps.size(); ++i) {
    Step& product = tape.steps[i];
    auto* gemm = std::get_if<Gemm>(&product.primitive);
    if (gemm == nullptr || product.device != gpu || product[Gemm::addend].exists()) continue;
    const Uses& of_result = uses[product[Gemm::result].buffer];
    if (!tape.is_temporary(product[Gemm::result]) || of_result.writers.size() != 1 || of_result.readers.size() != 1)
      continue;
    Step& sum = tape.steps[of_result.readers[0]];
    if (!adds_to_total(sum, product) || !tape.covers_buffer(sum[Map::argument(1)])) continue;
    const auto is_in_the_way = [&](const Step& step) { return step.conflicts_with(sum); };
    if (std::any_of(&product + 1, &sum, is_in_the_way)) continue;
    gemm->beta = 1;
    product[Gemm::addend] =
        product[Gemm::result] = {sum[Map::result].buffer, sum[Map::result].offset, product[Gemm::result].array};
    sum.drop();
  }
  tape.sweep();
}

bool suits_graph(const Tape& tape, const Step& step) {
  bool address_varies = false;
  for_each_ref(step, [&](const Ref& ref) { address_varies |= tape.buffers[ref.buffer].address_varies; });
  return step.device.kind() == Device::Kind::cuda && !step.is<Transfer>() && !step.is<HostCode>() && !address_varies;
}

void arrange_for_graphs(Tape& tape, Device gpu) {
  stage_arguments(tape, gpu);
  draw_on_host(tape, gpu);
  put_host_first(tape);
}

}  // namespace ebb::detail::planning
