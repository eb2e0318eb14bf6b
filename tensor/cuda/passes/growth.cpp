#include <algorithm>
#include <ebb/tensor/core/element.hpp>
#include <ebb/tensor/cuda/passes/growth.hpp>

namespace ebb::detail::planning {
namespace {

void set_at(std::vector<Ref>& refs, size_t index, const Ref& ref) {
  refs.resize(std::max(refs.size(), index + 1));
  refs[index] = ref;
}

/// Whether a kernel could overwrite what it has yet to read or has written.
bool has_overlap(const Step& step, std::initializer_list<Input> in_place) {
  for (const Ref& output : step.outputs) {
    if (!output.exists()) continue;
    if (std::ranges::count(step.outputs, output.buffer, &Ref::buffer) > 1) return true;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const bool is_allowed = std::ranges::count(in_place, i, &Input::index) > 0 && is_same_run(step.inputs[i], output);
      if (step.inputs[i].buffer == output.buffer && !is_allowed) return true;
    }
  }
  return false;
}

/// Whether `joined` reads from memory what `early` computes, which is not there until the joined step has run.
bool reads_own_result(const Step& joined, const Step& early) {
  return std::ranges::any_of(early.outputs, [&](const Ref& output) {
    const auto reads_of = [&](const Step& step) {
      return std::ranges::count(step.inputs, output.buffer, &Ref::buffer);
    };
    return output.exists() && reads_of(joined) > reads_of(early);
  });
}

}  // namespace

bool is_flat(const Step& step) {
  if (!step.is<Map>() && !step.is<Copy>()) return false;
  const Array& result = step.outputs[0].array;
  const size_t arity = step.is<Map>() ? info(std::get<Map>(step.primitive).op).arity : 1;
  const auto is_alike = [&](const Ref& ref) {
    return ref.exists() && ref.array.shape == result.shape &&
           same_layout(result.shape, ref.array.strides, result.strides);
  };
  return is_dense(result) && step.inputs.size() >= arity &&
         std::ranges::all_of(std::span(step.inputs).first(arity), is_alike);
}

bool is_flat(const Step& step, MapOp op, DType dtype) {
  if (!step.is<Map>() || std::get<Map>(step.primitive).op != op || std::get<Map>(step.primitive).dtype != dtype)
    return false;
  bool has_one_dtype = true;
  for_each_ref(step, [&](const Ref& ref) { has_one_dtype &= ref.array.dtype == dtype; });
  return has_one_dtype && is_flat(step);
}

Ref shaped_as(const Ref& ref, const Ref& model) {
  return ref.with({{}, ref.array.dtype, model.array.shape, model.array.strides});
}

void set_operand(Step& step, Input input, const Ref& ref) { set_at(step.inputs, input.index, ref); }
void set_operand(Step& step, Output output, const Ref& ref) { set_at(step.outputs, output.index, ref); }

bool Growth::absorb(Step& other, const std::function<void(Step&)>& edit, std::initializer_list<Input> in_place) {
  Step joined = *step_;
  edit(joined);
  const std::string own_name(other.is<Reduce>() ? "sum" : name_of(other.primitive));
  const bool comes_first = &other < step_;
  if (has_overlap(joined, in_place) || reads_own_result(joined, comes_first ? other : *step_)) return false;
  Step* place = flow_.join(*step_, other, std::move(joined));
  if (place == nullptr) return false;
  step_ = place;
  name_ = comes_first ? own_name + " + " + name_ : name_ + " + " + own_name;
  return has_grown_ = true;
}

void Growth::skip_cast(Input input) {
  if (input.index >= step_->inputs.size() || step_->renewal != kAbsent) return;
  const Ref wide = (*step_)[input];
  const Step* cast = flow_.last_writer(*step_, wide);
  if (cast == nullptr || !cast->is<Copy>() || !is_flat(*cast) || !is_same_run((*cast)[Copy::result], wide)) return;
  const Ref& narrow = (*cast)[Copy::source];
  if (wide.array.dtype != DType::f32 || !is_half(narrow.array.dtype) || step_->writes(narrow.buffer) ||
      flow_.is_written_between(narrow, *cast, *step_)) {
    return;
  }
  Step changed = *step_;
  changed[input] = shaped_as(narrow, wide);
  flow_.replace(*step_, std::move(changed));
  has_grown_ = true;
}

}  // namespace ebb::detail::planning
