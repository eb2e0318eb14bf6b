#include <algorithm>
#include <ebb/tensor/primitives/dataflow.hpp>

namespace ebb::detail::planning {
namespace {

/// Whether the sorted list has a step strictly between the two.
bool has_between(const std::vector<size_t>& steps, size_t first, size_t last) {
  const auto next = std::ranges::upper_bound(steps, first);
  return next != steps.end() && *next < last;
}

/// What a step copies or adds to a part of `whole`, or null.
const Ref* term_of(const Step& step, const Ref& whole) {
  if (step.outputs.size() != 1) return nullptr;
  const Ref& part = step.outputs[0];
  const Ref* term = step.is<Copy>() ? &step[Copy::source] : nullptr;
  if (const auto* map = std::get_if<Map>(&step.primitive); map != nullptr && map->op == MapOp::add) {
    const Ref& total = step[Map::argument(0)];
    if (total.starts_with(part) && same_geometry(total.array, part.array)) term = &step[Map::argument(1)];
  }
  const bool is_slice = part.buffer == whole.buffer && part.shift == kAbsent && part.array.dtype == whole.array.dtype &&
                        part.array.rank() == whole.array.rank() &&
                        same_layout(part.array.shape, part.array.strides, whole.array.strides);
  return is_slice && term != nullptr && term->exists() && term->buffer != whole.buffer &&
                 term->array.dtype == part.array.dtype
             ? term
             : nullptr;
}

/// Whether the steps write each element of `whole` once, as slices along one dimension.
bool tile(std::vector<Step*> steps, const Ref& whole) {
  const Shape& shape = whole.array.shape;
  const int64_t dim = std::ranges::mismatch(shape, steps[0]->outputs[0].array.shape).in1 - shape.begin();
  if (dim == shape.size()) return false;
  std::ranges::sort(steps, {}, [](const Step* step) { return step->outputs[0].offset; });
  int64_t covered = 0;
  for (const Step* step : steps) {
    const Ref& part = step->outputs[0];
    Shape expected = shape;
    expected[dim] = part.array.shape[dim];
    if (part.array.shape != expected ||
        part.offset != whole.offset + covered * whole.array.strides[dim] * element_size(whole.array.dtype)) {
      return false;
    }
    covered += expected[dim];
  }
  return covered == shape[dim];
}

}  // namespace

bool is_same_run(const Ref& a, const Ref& b) {
  return a.exists() && a.starts_with(b) && a.array.dtype == b.array.dtype && a.array.numel() == b.array.numel() &&
         is_dense(a.array) && is_dense(b.array);
}

Step* Dataflow::last_writer(const Step& step, const Ref& input) const {
  if (!input.exists()) return nullptr;
  const std::vector<size_t>& writers = uses_[input.buffer].writers;
  const auto next = std::ranges::lower_bound(writers, index_of(step));
  return next != writers.begin() ? &tape_.steps[*std::prev(next)] : nullptr;
}

std::vector<Step*> Dataflow::readers_after(const Step& step, const Ref& ref) const {
  constexpr size_t kFew = 8;
  const std::vector<size_t>& readers = uses_[ref.buffer].readers;
  std::vector<Step*> found;
  for (auto next = std::ranges::upper_bound(readers, index_of(step)); next != readers.end() && found.size() < kFew;
       ++next)
    found.push_back(&tape_.steps[*next]);
  return found;
}

Step* Dataflow::next_user(const Step& step, const Ref& ref) const {
  size_t first = tape_.steps.size();
  for (const auto* users : {&uses_[ref.buffer].readers, &uses_[ref.buffer].writers}) {
    if (const auto next = std::ranges::upper_bound(*users, index_of(step)); next != users->end())
      first = std::min(first, *next);
  }
  return first < tape_.steps.size() ? &tape_.steps[first] : nullptr;
}

bool Dataflow::serves_only(const Step& writer, const Ref& ref, const Step& reader) const {
  if (next_user(writer, ref) != &reader) return false;
  const auto overwrites = [&](const Ref& output) { return is_same_run(output, ref); };
  return std::ranges::any_of(reader.outputs, overwrites) ||
         (tape_.is_temporary(ref) && next_user(reader, ref) == nullptr);
}

bool Dataflow::is_written_between(const Ref& ref, const Step& first, const Step& last) const {
  return has_between(uses_[ref.buffer].writers, index_of(first), index_of(last));
}

bool Dataflow::can_pass(const Step& step, size_t first, size_t last) const {
  const auto is_written = [&](const Ref& ref) {
    return ref.exists() && has_between(uses_[ref.buffer].writers, first, last);
  };
  const auto is_used = [&](const Ref& ref) {
    return is_written(ref) || (ref.exists() && has_between(uses_[ref.buffer].readers, first, last));
  };
  return std::ranges::none_of(step.inputs, is_written) && std::ranges::none_of(step.outputs, is_used);
}

void Dataflow::drop(Step& step) {
  const size_t index = index_of(step);
  for_each_ref(step, [&](const Ref& ref) {
    for (auto* users : {&uses_[ref.buffer].readers, &uses_[ref.buffer].writers}) {
      const auto own = std::ranges::equal_range(*users, index);
      users->erase(own.begin(), own.end());
    }
  });
  step.drop();
}

void Dataflow::replace(Step& step, Step changed) {
  drop(step);
  step = std::move(changed);
  const auto note = [&](const std::vector<Ref>& refs, std::vector<size_t> Uses::* list) {
    for (const Ref& ref : refs) {
      if (!ref.exists()) continue;
      std::vector<size_t>& users = uses_[ref.buffer].*list;
      users.insert(std::ranges::upper_bound(users, index_of(step)), index_of(step));
    }
  };
  note(step.inputs, &Uses::readers);
  note(step.outputs, &Uses::writers);
}

Step* Dataflow::join(Step& a, Step& b, Step joined) {
  if (a.renewal != kAbsent || b.renewal != kAbsent || a.device != b.device) return nullptr;
  Step& early = &a < &b ? a : b;
  Step& late = &a < &b ? b : a;
  const bool rises = can_pass(late, index_of(early), index_of(late));
  if (!rises && !can_pass(early, index_of(early), index_of(late))) return nullptr;
  drop(rises ? late : early);
  Step& place = rises ? early : late;
  replace(place, std::move(joined));
  return &place;
}

std::vector<GradientSlice> slices_after(const Dataflow& flow, const Step& zeros) {
  if (!zeros.is<Fill>() || std::get<Fill>(zeros.primitive).value.real() != 0 || zeros.renewal != kAbsent) return {};
  const Ref& whole = zeros[Fill::result];
  if (whole.shift != kAbsent || !is_dense(whole.array)) return {};
  std::vector<Step*> steps;
  std::vector<GradientSlice> slices;
  int64_t covered = 0;
  for (Step* step = flow.next_user(zeros, whole);
       step != nullptr && covered < whole.array.numel() && term_of(*step, whole) != nullptr;
       step = flow.next_user(*step, whole)) {
    steps.push_back(step);
    slices.push_back({step, *term_of(*step, whole)});
    covered += step->outputs[0].array.numel();
  }
  return !steps.empty() && covered == whole.array.numel() && tile(steps, whole) ? slices : std::vector<GradientSlice>();
}

}  // namespace ebb::detail::planning
