#include <algorithm>
#include <ebb/tensor/cuda/passes/passes.hpp>
#include <ebb/tensor/primitives/philox.hpp>

namespace ebb::detail::planning {
namespace {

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

/// Takes the counters for the draws of `counts` elements, and lists where each starts.
HostCode take_counters(std::vector<int64_t> counts) {
  return {"counters", [counts = std::move(counts)](const Operands& operands) {
            auto* start = operands[HostCode::result].as<int64_t>();
            for (const int64_t count : counts) {
              const Draw draw = begin_draw(operands[Random::generator].as<int64_t>(), count);
              *start++ = static_cast<int64_t>(draw.seed);
              *start++ = draw.first_counter;
            }
          }};
}

/// The host takes the counters for the draws, and uploads where they start. One upload serves all draws until
/// something else uses their generator.
void draw_on_host(Tape& tape, Device gpu) {
  const auto draws_here = [&](const Step& step) {
    return step.is<Random>() && step.device == gpu && step.outputs.size() > 1;
  };
  std::vector<Step> steps;
  for (auto step = tape.steps.begin(); step != tape.steps.end(); steps.push_back(std::move(*step++))) {
    if (!draws_here(*step)) continue;
    const Ref generator = (*step)[Random::generator];
    std::vector<Step*> draws;
    std::vector<int64_t> counts;
    for (Step& later : std::ranges::subrange(step, tape.steps.end())) {
      if (!later.reads(generator.buffer) && !later.writes(generator.buffer)) continue;
      if (!draws_here(later) || !later[Random::generator].starts_with(generator)) break;
      draws.push_back(&later);
      counts.push_back(later[Random::result].array.numel());
    }
    const Ref on_host = tape.add_vector(Buffer::Kind::temporary, Device::cpu, DType::i64, 2 * std::ssize(draws));
    Ref start = tape.add_vector(Buffer::Kind::temporary, gpu, DType::i64, 2 * std::ssize(draws));
    steps.push_back({take_counters(counts), Device::cpu, {}, {on_host, generator}});
    steps.push_back({Transfer{Device::cpu, gpu}, gpu, {on_host}, {start}});
    start.array.shape = {2};
    for (Step* draw : draws) {
      draw->inputs = {start};
      draw->outputs.pop_back();
      start.offset += 2 * int64_t{sizeof(int64_t)};
    }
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
