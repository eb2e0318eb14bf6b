#include <algorithm>
#include <ebb/tensor/primitives/chain_fusion.hpp>
#include <span>

namespace ebb::detail::planning {
namespace {

/// How far back a map looks for the step that it depends on.
constexpr size_t kReach = 48;

/// A step that can be a link of a chain.
struct Candidate {
  static std::optional<Candidate> from(const Step& step, const ChainRules& rules) {
    if (step.device != rules.device || !(step.is<Map>() || step.is<Copy>())) return {};
    const Array& result = step.outputs[0].array;
    const std::optional<DType> dtype = rules.dtype_for(step);
    if (!dtype || result.numel() == 0 || !is_dense(result)) return {};
    const auto* map = std::get_if<Map>(&step.primitive);
    Candidate candidate{step, *dtype, map != nullptr ? std::optional(map->op) : std::nullopt,
                        map != nullptr ? map->constant : 0};
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const auto pattern = step.inputs[i].exists() ? pattern_of(step.inputs[i].array, result) : Chain::Pattern{1, 1};
      if (!pattern) return {};
      candidate.patterns[i] = *pattern;
    }
    return candidate;
  }

  const Step& step;
  DType dtype;
  std::optional<MapOp> op;
  Scalar constant;
  std::array<Chain::Pattern, kMaxArity> patterns{};
};

bool same_start(const Ref& a, const Ref& b) { return a.starts_with(b) && a.array.dtype == b.array.dtype; }

/// A step with a chain, which may still be empty.
class Group {
 public:
  Group(Step& step, const ChainRules& rules) : step_(step), rules_(rules) {}

  /// False, with the step spoilt, if tile by tile the result could differ.
  bool add(const Candidate& candidate) {
    const Ref& result = candidate.step.outputs[0];
    if (chain().dtype != candidate.dtype || chain().count != result.array.numel() ||
        chain().links.size() == rules_.most_links) {
      return false;
    }
    Chain::Link link{candidate.op, result.array.dtype};
    for (size_t i = 0; i < candidate.step.inputs.size(); ++i) {
      const auto slot = slot_for(candidate.step.inputs[i], {candidate.patterns[i], candidate.constant});
      if (!slot) return false;
      link.operands[i] = *slot;
    }
    if (!can_write(result)) return false;
    for (Ref& earlier : results()) {
      if (earlier.buffer == result.buffer) earlier = {};
    }
    chain().links.push_back(link);
    step_.outputs.push_back(result);
    return true;
  }

 private:
  Chain& chain() { return *step_.chain(); }
  std::span<Ref> sources() { return std::span(step_.inputs).last(chain().sources.size()); }
  std::span<Ref> results() { return std::span(step_.outputs).last(chain().links.size()); }
  bool covers_all(Chain::Pattern pattern) { return pattern == Chain::Pattern{1, chain().count}; }

  /// Whether the step writes the buffer of `ref` only at the very position that `ref` is at.
  bool is_in_step(const Ref& ref, bool is_dense_ref) {
    const size_t head_outputs = step_.outputs.size() - results().size();
    for (size_t i = 0; i < step_.outputs.size(); ++i) {
      const Ref& output = step_.outputs[i];
      const bool is_same_position = is_dense_ref && same_start(output, ref) && (i == 0 || i >= head_outputs);
      if (output.buffer == ref.buffer && !is_same_position) return false;
    }
    return true;
  }

  bool can_write(const Ref& result) {
    const size_t head_inputs = step_.inputs.size() - sources().size();
    for (size_t i = 0; i < step_.inputs.size(); ++i) {
      const Ref& input = step_.inputs[i];
      if (input.buffer != result.buffer) continue;
      if (i < head_inputs || !same_start(input, result) || !covers_all(chain().sources[i - head_inputs].pattern))
        return false;
    }
    return is_in_step(result, true);
  }

  std::optional<size_t> slot_for(const Ref& ref, const Chain::Source& source) {
    if (ref.exists()) {
      if (!is_in_step(ref, covers_all(source.pattern))) return {};
      for (size_t i = 0; i < results().size(); ++i) {
        if (results()[i].buffer == ref.buffer) return Chain::kMaxSources + i;
      }
      for (size_t i = 0; i < sources().size(); ++i) {
        if (same_start(sources()[i], ref) && chain().sources[i].pattern == source.pattern) return i;
      }
    }
    if (sources().size() == rules_.most_sources) return {};
    step_.inputs.push_back(ref);
    chain().sources.push_back(source);
    return sources().size() - 1;
  }

  Step& step_;
  const ChainRules& rules_;
};

std::optional<Step> joined(Step step, const Candidate& candidate, const ChainRules& rules) {
  if (step.chain() == nullptr) {
    if (step.device != rules.device || !rules.takes_epilogue(step.primitive)) return {};
    step.epilogue = {step.outputs[0].array.dtype, step.outputs[0].array.numel()};
  }
  if (!Group(step, rules).add(candidate)) return {};
  return step;
}

/// A map moves up to the last step that it depends on, and joins that if it can.
bool joins_earlier(std::span<Step> earlier, const Candidate& candidate, const ChainRules& rules) {
  for (size_t i = earlier.size(); i-- > earlier.size() - std::min(earlier.size(), kReach);) {
    if (!earlier[i].conflicts_with(candidate.step)) continue;
    std::optional<Step> group = joined(earlier[i], candidate, rules);
    if (group) earlier[i] = std::move(*group);
    return group.has_value();
  }
  return false;
}

/// A kernel whose result only its chain reads writes that where the chain's last result goes.
void finish_in_place(Tape& tape) {
  const std::vector<Uses> uses = tape.uses();
  for (size_t i = 0; i < tape.steps.size(); ++i) {
    Step& step = tape.steps[i];
    if (!step.epilogue) continue;
    const Ref head = step.outputs[0];
    const Ref last = step.outputs.back();
    const Uses& of_head = uses[head.buffer];
    const auto is_here = [&](size_t user) { return user == i; };
    if (!tape.is_temporary(head) || of_head.writers.size() != 1 || !std::ranges::all_of(of_head.readers, is_here) ||
        !last.exists() || last.array.dtype != head.array.dtype || step.reads(last.buffer)) {
      continue;
    }
    for_each_ref(step, [&](Ref& ref) {
      if (ref.buffer == head.buffer) ref = last.with(ref.array);
    });
  }
}

}  // namespace

void fuse_chains(Tape& tape, const ChainRules& rules) {
  std::vector<Step> fused;
  std::vector<Step*> first_links;  // of each
  for (Step& step : tape.steps) {
    std::optional<Step> alone;
    if (const std::optional<Candidate> candidate = Candidate::from(step, rules)) {
      if (joins_earlier(fused, *candidate, rules)) continue;
      const Chain empty{candidate->dtype, step[Map::result].array.numel()};
      alone = joined({empty, rules.device, {}, {}}, *candidate, rules);
    }
    fused.push_back(alone ? std::move(*alone) : step);
    first_links.push_back(&step);
  }
  for (size_t i = 0; i < fused.size() && !rules.takes_lone_link; ++i) {
    if (fused[i].is<Chain>() && fused[i].chain()->links.size() == 1) fused[i] = std::move(*first_links[i]);
  }
  tape.steps = std::move(fused);
  drop_dead_work(tape);
  finish_in_place(tape);
}

}  // namespace ebb::detail::planning
