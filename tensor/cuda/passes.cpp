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
  return sum[Map::argument(0)].starts_with(total) && same_walk(sum[Map::argument(0)]) &&
         term.buffer == product[Gemm::result].buffer && same_walk(term) && !product.reads(total.buffer);
}

/// The part of a buffer that the steps use.
struct Span {
  void include(const Ref& ref) {
    const int64_t bytes = Extent(ref.array).bytes();
    is_shifted |= ref.shift != kAbsent;
    if (bytes == 0) return;
    begin = std::min(begin, ref.offset);
    end = std::max(end, ref.offset + bytes);
    dtype = ref.array.dtype;
    used += ref.array.numel() * element_size(dtype);
    if (is_dense(ref.array)) longest_dense = std::max(longest_dense, bytes);
  }

  /// A few scattered elements are not worth copying all between them, and a write must not reach into the gaps.
  bool suits_staging(bool is_written_in_place) const {
    return !is_shifted && begin < end &&
           (is_written_in_place ? longest_dense == end - begin : 16 * used >= end - begin);
  }

  int64_t begin = INT64_MAX, end = INT64_MIN;
  int64_t used = 0, longest_dense = 0;
  DType dtype = DType::u8;
  bool is_shifted = false;
};

/// A graph needs fixed addresses. So a buffer whose address varies gets a stand-in, and copies to and from that.
void stage_varying_buffers(Tape& tape, Device gpu) {
  const std::vector<Uses> uses = tape.uses();
  std::vector<Span> spans(uses.size());
  for (const Step& step : tape.steps) for_each_ref(step, [&](const Ref& ref) { spans[ref.buffer].include(ref); });

  std::vector<size_t> stand_ins(uses.size(), kAbsent);
  std::vector<Step> before;
  std::vector<Step> after;
  for (size_t index = 0; index < uses.size(); ++index) {
    const Buffer& buffer = tape.buffers[index];
    const Span& span = spans[index];
    const bool is_read = buffer.kind == Buffer::Kind::external;
    const bool is_written = !uses[index].writers.empty();
    if (!buffer.address_varies || buffer.device != gpu || !span.suits_staging(is_read && is_written)) continue;
    const Ref fixed =
        tape.add_vector(Buffer::Kind::temporary, gpu, span.dtype, (span.end - span.begin) / element_size(span.dtype));
    const Ref given{index, span.begin, fixed.array};
    if (is_read) before.push_back({Copy{}, gpu, {given}, {fixed}});
    if (is_written) after.push_back({Copy{}, gpu, {fixed}, {given}});
    stand_ins[index] = fixed.buffer;
  }
  for (Step& step : tape.steps) {
    for_each_ref(step, [&](Ref& ref) {
      const size_t stand_in = stand_ins[ref.buffer];
      if (stand_in != kAbsent) ref = {stand_in, ref.offset - spans[ref.buffer].begin, ref.array};
    });
  }
  tape.steps.insert(tape.steps.begin(), before.begin(), before.end());
  tape.steps.insert(tape.steps.end(), after.begin(), after.end());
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

bool suits_graph(const Tape& tape, const Step& step) {
  bool varies = step.renewal != kAbsent;
  for_each_ref(step,
               [&](const Ref& ref) { varies |= tape.buffers[ref.buffer].address_varies || ref.shift != kAbsent; });
  return step.device.kind() == Device::Kind::cuda && !step.is<Transfer>() && !step.is<HostCode>() && !varies;
}

void arrange_for_graphs(Tape& tape, Device gpu) {
  stage_varying_buffers(tape, gpu);
  draw_on_host(tape, gpu);
  put_host_first(tape);
}

}  // namespace ebb::detail::planning
