// The passes that take from each run what it would only repeat.

#include <algorithm>
#include <ebb/tensor/capture/passes.hpp>
#include <map>

namespace ebb::detail::planning {
namespace {

bool is_only_writer(const Tape& tape, const std::vector<Uses>& uses, const Ref& result) {
  return tape.is_temporary(result) && uses[result.buffer].writers.size() == 1 && result.shift == kAbsent;
}

class WeightPass {
 public:
  WeightPass(Tape& tape, int64_t most_bytes) : tape_(tape), uses_(tape.uses()), bytes_left_(most_bytes) {}

  void take_copy(Step& step) {
    if (!step.is<Copy>()) return;
    const Ref& source = step[Copy::source];
    const Ref& result = step[Copy::result];
    Buffer& copy = tape_.buffers[result.buffer];
    if (!is_steady(source, &Buffer::keeps_copies) || !is_only_writer(tape_, uses_, result) ||
        !tape_.covers_buffer(result) || result.array.shape != source.array.shape || copy.bytes > bytes_left_) {
      return;
    }
    bytes_left_ -= copy.bytes;
    copy.kind = Buffer::Kind::prepared;
    tape_.preparations.push_back({source, result.buffer, {Copy{}, result.array}});
    step.drop();
  }

  void take_packing(Step& step) {
    if (!step.is<Gemm>() && !step.is<Conv>()) return;
    const StepArrays arrays(step);
    std::optional<Packing> packing = backend(step.device).packing_for({step.primitive, arrays.operands()});
    if (!packing || !is_steady(step[packing->source], &Buffer::keeps_packed)) return;
    const Ref& weight = step[packing->source];
    Ref& packed = packed_[key_for(weight, packing->preparation.format)];
    if (!packed.exists()) {
      const Array& form = packing->preparation.result;
      packed = tape_.add_vector(Buffer::Kind::prepared, step.device, form.dtype, form.numel());
      tape_.preparations.push_back({weight, packed.buffer, std::move(packing->preparation)});
    }
    step.inputs.resize(packing->packed.index);
    step.inputs.push_back(packed);
  }

 private:
  bool is_steady(const Ref& ref, bool Buffer::* permission) const {
    const Buffer& buffer = tape_.buffers[ref.buffer];
    return ref.shift == kAbsent && ref.array.numel() > 0 &&
           (buffer.kind == Buffer::Kind::prepared || (buffer.*permission && uses_[ref.buffer].writers.empty()));
  }

  /// Equal for the same weight in the same format.
  static std::vector<int64_t> key_for(const Ref& weight, int64_t format) {
    std::vector<int64_t> key{static_cast<int64_t>(weight.buffer), weight.offset, format};
    for (const IntList* list : {&weight.array.shape, &weight.array.strides})
      key.insert(key.end(), list->begin(), list->end());
    return key;
  }

  Tape& tape_;
  std::vector<Uses> uses_;
  int64_t bytes_left_;
  std::map<std::vector<int64_t>, Ref> packed_;  // a loop over time meets one weight again and again
};

}  // namespace

void fold_constants(Tape& tape, int64_t most_bytes) {
  const std::vector<Uses> uses = tape.uses();
  const auto is_constant = [&](const Ref& ref) {
    return !ref.exists() || (tape.buffers[ref.buffer].kind == Buffer::Kind::constant && ref.shift == kAbsent);
  };
  for (Step& step : tape.steps) {
    if (!step.is<Fill>() && !step.is<Copy>() && !step.is<Map>() && !step.is<Transfer>()) continue;
    Buffer& result = tape.buffers[step.outputs[0].buffer];
    if (!is_only_writer(tape, uses, step.outputs[0]) || !std::ranges::all_of(step.inputs, is_constant) ||
        result.bytes > most_bytes) {
      continue;
    }
    most_bytes -= result.bytes;
    result.kind = Buffer::Kind::constant;
    tape.setup.push_back(step);
    step.drop();
  }
  tape.sweep();
}

void move_small_maps_first(Tape& tape) {
  constexpr int64_t kSmallBytes = int64_t{16} << 10;
  const std::vector<Uses> uses = tape.uses();
  std::vector<bool> is_ready(uses.size());
  for (size_t i = 0; i < uses.size(); ++i) {
    const Buffer::Kind kind = tape.buffers[i].kind;
    is_ready[i] = (kind == Buffer::Kind::external || kind == Buffer::Kind::constant) && uses[i].writers.empty();
  }
  std::vector<Step> first;
  for (Step& step : tape.steps) {
    if (!step.is<Map>() && !step.is<Copy>()) continue;
    const Ref& result = step.outputs[0];
    if (!is_only_writer(tape, uses, result) || tape.buffers[result.buffer].bytes > kSmallBytes ||
        !std::ranges::all_of(step.inputs, [&](const Ref& ref) { return !ref.exists() || is_ready[ref.buffer]; })) {
      continue;
    }
    is_ready[result.buffer] = true;
    first.push_back(step);
    step.drop();
  }
  tape.sweep();
  tape.steps.insert(tape.steps.begin(), first.begin(), first.end());
}

void prepare_weights(Tape& tape, int64_t most_bytes) {
  WeightPass pass(tape, most_bytes);
  for (Step& step : tape.steps) {
    pass.take_copy(step);
    pass.take_packing(step);
  }
  tape.sweep();
}

}  // namespace ebb::detail::planning
