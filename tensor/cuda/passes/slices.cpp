#include <algorithm>
#include <ebb/tensor/core/fast_paths.hpp>
#include <ebb/tensor/cuda/passes/growth.hpp>
#include <ebb/tensor/cuda/passes/passes.hpp>

namespace ebb::detail::planning {
namespace {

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
    const std::vector<GradientSlice> slices = slices_after(flow, zeros);
    if (slices.empty() || zeros.device != gpu) continue;
    cuda::count(cuda::FastPath::gradient_slices);
    flow.drop(zeros);
    for (const auto& [step, term] : slices) {
      flow.replace(*step, {Copy{}, gpu, {term}, step->outputs});
      write_in_place(flow, *step);
    }
  }
}

}  // namespace ebb::detail::planning
