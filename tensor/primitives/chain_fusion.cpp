#include <algorithm>
#include <ebb/tensor/core/element.hpp>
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
    const Array& given = step.outputs[0].array;
    const std::optional<DType> dtype = rules.dtype_for(step);
    if (!dtype || given.numel() == 0) return {};
    const Array result{{}, given.dtype, given.shape, dense_strides(given.shape, given.order())};
    const auto gaps_in = [&](const Array& array) { return rules.takes_gaps ? gaps_of(array, result) : std::nullopt; };
    const auto* map = std::get_if<Map>(&step.primitive);
    Candidate candidate{
        step, *dtype, {map != nullptr ? std::optional(map->op) : std::nullopt, result.dtype, {}, gaps_in(given)}};
    if (!is_dense(given) && !candidate.link.gaps) return {};
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const Array& input = step.inputs[i].array;
      const auto pattern = step.inputs[i].exists() ? pattern_of(input, result) : Chain::Pattern{1, 1};
      const Chain::Source& source =
          candidate.sources.at(i) = {pattern.value_or(Chain::Pattern{1, result.numel()}),
                                     map != nullptr ? map->constant : 0, pattern ? std::nullopt : gaps_in(input)};
      if (!pattern && !source.gaps) return {};
    }
    return candidate;
  }

  bool has_gaps() const {
    return link.gaps ||
           std::ranges::any_of(sources, [](const Chain::Source& source) { return source.gaps.has_value(); });
  }

  const Step& step;
  DType dtype;
  Chain::Link link;
  std::array<Chain::Source, kMaxArity> sources{};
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
    Chain::Link link = candidate.link;
    for (size_t i = 0; i < candidate.step.inputs.size(); ++i) {
      const auto slot = slot_for(candidate.step.inputs[i], candidate.sources[i]);
      if (!slot) return false;
      link.operands[i] = *slot;
    }
    if (!(link.gaps ? can_write_slice(result, *link.gaps) : can_write(result))) return false;
    for (Ref& earlier : results()) {
      if (earlier.buffer == result.buffer && !link.gaps) earlier = {};
    }
    chain().links.push_back(link);
    step_.outputs.push_back(result);
    return true;
  }

 private:
  Chain& chain() { return *step_.chain(); }
  std::span<Ref> sources() { return std::span(step_.inputs).last(chain().sources.size()); }
  std::span<Ref> results() { return std::span(step_.outputs).last(chain().links.size()); }
  bool covers_all(const Chain::Source& source) {
    return source.pattern == Chain::Pattern{1, chain().count} && !source.gaps;
  }

  /// Whether the step writes the buffer of `ref` only at the very position that `ref` is at.
  bool is_in_step(const Ref& ref, bool is_dense_ref) {
    const size_t head_outputs = step_.outputs.size() - results().size();
    for (size_t i = 0; i < step_.outputs.size(); ++i) {
      const Ref& output = step_.outputs[i];
      const bool is_same_position = is_dense_ref && same_start(output, ref) &&
                                    (i >= head_outputs ? !chain().links[i - head_outputs].gaps : i == 0);
      if (output.buffer == ref.buffer && !is_same_position) return false;
    }
    return true;
  }

  bool can_write(const Ref& result) {
    const size_t head_inputs = step_.inputs.size() - sources().size();
    for (size_t i = 0; i < step_.inputs.size(); ++i) {
      const Ref& input = step_.inputs[i];
      if (input.buffer != result.buffer) continue;
      if (i < head_inputs || !same_start(input, result) || !covers_all(chain().sources[i - head_inputs])) return false;
    }
    return is_in_step(result, true);
  }

  /// Only beside other slices, in a buffer that the step does not read.
  bool can_write_slice(const Ref& result, Chain::Gaps gaps) {
    const size_t head_outputs = step_.outputs.size() - results().size();
    for (size_t i = 0; i < step_.outputs.size(); ++i) {
      const Ref& other = step_.outputs[i];
      if (other.buffer != result.buffer) continue;
      const int64_t distance = std::abs(other.offset - result.offset) / element_size(result.array.dtype);
      if (i < head_outputs || chain().links[i - head_outputs].gaps != gaps || other.shift != result.shift ||
          other.array.dtype != result.array.dtype || distance < gaps.length || distance + gaps.length > gaps.stride) {
        return false;
      }
    }
    return !step_.reads(result.buffer);
  }

  std::optional<size_t> slot_for(const Ref& ref, const Chain::Source& source) {
    if (ref.exists()) {
      if (!is_in_step(ref, covers_all(source))) return {};
      for (size_t i = 0; i < results().size(); ++i) {
        if (results()[i].buffer == ref.buffer) return Chain::kMaxSources + i;
      }
      for (size_t i = 0; i < sources().size(); ++i) {
        if (same_start(sources()[i], ref) && chain().sources[i].pattern == source.pattern &&
            chain().sources[i].gaps == source.gaps)
          return i;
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
  if (step.device != rules.device) return {};
  if (step.chain() == nullptr) {
    if (!rules.takes_epilogue(step.primitive)) return {};
    step.epilogue = {widened(step.outputs[0].array.dtype), step.outputs[0].array.numel()};
  }
  if (!Group(step, rules).add(candidate)) return {};
  return step;
}

/// A map moves up to the last step that it depends on, and joins that if it can.
bool joins_earlier(std::span<Step> earlier, const Candidate& candidate, const ChainRules& rules) {
  for (size_t i = earlier.size(); i-- > earlier.size() - std::min(earlier.size(), kReach);) {
    const bool depends = earlier[i].conflicts_with(candidate.step);
    const bool is_branch = rules.joins_branches && i + 1 == earlier.size();
    if (!depends && !is_branch) continue;
    std::optional<Step> group = joined(earlier[i], candidate, rules);
    if (group) earlier[i] = std::move(*group);
    if (group || depends) return group.has_value();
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
        !last.exists() || !is_dense(last.array) || last.array.dtype != head.array.dtype || step.reads(last.buffer)) {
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
  std::vector<Step*> lone_links;  // of each, if it is better off as no chain
  for (Step& step : tape.steps) {
    std::optional<Step> alone;
    bool is_plain = !rules.takes_lone_link;
    if (const std::optional<Candidate> candidate = Candidate::from(step, rules)) {
      if (joins_earlier(fused, *candidate, rules)) continue;
      is_plain |= candidate->has_gaps() || step.is<Copy>();
      const Chain empty{candidate->dtype, step[Map::result].array.numel()};
      alone = joined({empty, rules.device, {}, {}}, *candidate, rules);
    }
    fused.push_back(alone ? std::move(*alone) : step);
    lone_links.push_back(is_plain ? &step : nullptr);
  }
  for (size_t i = 0; i < fused.size(); ++i) {
    if (lone_links[i] != nullptr && fused[i].is<Chain>() && fused[i].chain()->links.size() == 1)
      fused[i] = std::move(*lone_links[i]);
  }
  tape.steps = std::move(fused);
  drop_dead_work(tape);
  finish_in_place(tape);
}

}  // namespace ebb::detail::planning
