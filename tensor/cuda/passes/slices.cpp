#include <algorithm>
#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/cuda/passes/dataflow.hpp>
#include <ebb/tensor/cuda/passes/passes.hpp>

namespace ebb::detail::planning {
namespace {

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

/// The steps that fill a tensor of zeros piece by piece. None unless they cover it.
std::vector<Step*> slices_after(const Dataflow& flow, const Step& zeros) {
  const Ref& whole = zeros[Fill::result];
  std::vector<Step*> steps;
  int64_t covered = 0;
  for (Step* step = flow.next_user(zeros, whole);
       step != nullptr && covered < whole.array.numel() && term_of(*step, whole) != nullptr;
       step = flow.next_user(*step, whole)) {
    steps.push_back(step);
    covered += step->outputs[0].array.numel();
  }
  return !steps.empty() && covered == whole.array.numel() && tile(steps, whole) ? steps : std::vector<Step*>();
}

/// The strides with which `result` would write its elements where `copy` puts them, if there are any.
std::optional<Strides> strides_through(const Step& copy, const Array& result) {
  const Array& from = copy[Copy::source].array;
  const Array& to = copy[Copy::result].array;
  if (from.shape != to.shape) return {};
  Strides strides = result.strides;
  for (int64_t dim = 0; dim < result.rank(); ++dim) {
    const int64_t stride = result.strides[dim];
    const auto holds = [&](int64_t other) {
      return stride % from.strides[other] == 0 && stride * result.shape[dim] <= from.strides[other] * from.shape[other];
    };
    if (result.shape[dim] == 1) continue;
    int64_t other = 0;
    while (other < from.rank() && (from.shape[other] == 1 || !holds(other))) ++other;
    if (other == from.rank()) return {};
    strides[dim] = stride / from.strides[other] * to.strides[other];
  }
  return strides[-1] == 1 ? std::optional(strides) : std::nullopt;
}

/// Attention writes its gradients with any strides.
void write_in_place(Dataflow& flow, Step& copy) {
  const Ref& source = copy[Copy::source];
  Step* writer = flow.last_writer(copy, source);
  if (writer == nullptr || !(writer->is<AttentionGrad>() || writer->is<FlashAttentionGrad>()) ||
      !flow.serves_only(*writer, source, copy) || writer->reads(copy[Copy::result].buffer)) {
    return;
  }
  Step joined = *writer;
  const auto gradient = std::ranges::find_if(joined.outputs, [&](const Ref& ref) { return is_same_run(ref, source); });
  if (gradient == joined.outputs.end()) return;
  const std::optional<Strides> strides = strides_through(copy, gradient->array);
  if (!strides) return;
  *gradient = copy[Copy::result].with({{}, source.array.dtype, gradient->array.shape, *strides});
  flow.join(*writer, copy, std::move(joined));
}

}  // namespace

void place_gradient_slices(Tape& tape, Device gpu) {
  Dataflow flow(tape);
  for (Step& zeros : tape.steps) {
    if (!zeros.is<Fill>() || zeros.device != gpu || std::get<Fill>(zeros.primitive).value.real() != 0 ||
        zeros[Fill::result].shift != kAbsent || !is_dense(zeros[Fill::result].array)) {
      continue;
    }
    const std::vector<Step*> slices = slices_after(flow, zeros);
    if (slices.empty()) continue;
    cuda::count(cuda::FastPath::gradient_slices);
    const Ref whole = zeros[Fill::result];
    flow.drop(zeros);
    for (Step* slice : slices) {
      flow.replace(*slice, {Copy{}, gpu, {*term_of(*slice, whole)}, slice->outputs});
      write_in_place(flow, *slice);
    }
  }
}

}  // namespace ebb::detail::planning
