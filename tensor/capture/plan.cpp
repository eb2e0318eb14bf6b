#include <algorithm>
#include <ebb/tensor/capture/plan.hpp>

namespace ebb::detail::planning {
namespace {

const Tensor& tensor_at(const Port& input, const Bundle& arguments) {
  return input.variable != nullptr ? input.variable->grad : arguments.tensors[input.index];
}

struct Clearing {
  ~Clearing() { tensors.clear(); }
  Tensors& tensors;
};

}  // namespace

bool Assumptions::are_possible() const {
  const auto is_gone = [](const auto& assumption) { return assumption.alive.expired(); };
  const auto has_moved = [](const OuterTensor& outer) {
    return outer.alive.expired() || outer.tensor->storage.get() != outer.storage;
  };
  return std::ranges::none_of(handles, is_gone) && std::ranges::none_of(tensors, has_moved) &&
         std::ranges::none_of(storages, &std::weak_ptr<Storage>::expired) && std::ranges::none_of(settings, is_gone);
}

bool Assumptions::hold() const {
  return are_possible() &&
         std::ranges::all_of(
             handles,
             [](const OuterHandle& outer) { return TensorAccess::pointer(*outer.handle).get() == outer.tensor; }) &&
         std::ranges::all_of(
             tensors,
             [](const OuterTensor& outer) { return (outer.tensor->grad_slot != nullptr) == outer.requires_grad; }) &&
         std::ranges::all_of(settings, [](const Setting& setting) { return *setting.value == setting.expected; });
}

Plan::Plan(Recording recording) : Plan(recording, recording.tape.uses()) {}

Plan::Plan(Recording& recording, const std::vector<Uses>& uses)
    : assumptions_(std::move(recording.assumptions)),
      inputs_(std::move(recording.inputs)),
      outputs_(std::move(recording.outputs)),
      result_lengths_(std::move(recording.result_lengths)),
      externals_(external_regions(recording.tape, uses)),
      program_(std::move(recording.tape)) {
  was_free_of_aliases_ = !writes_overlap(externals_);
  for (const Port& input : inputs_) {
    Region& region = given_.emplace_back(Region{{}, false, nullptr});
    if (input.buffer == Ref::kAbsent) continue;
    region = {Extent(program_.buffer(input.buffer).geometry), !uses[input.buffer].writers.empty(), nullptr};
    was_free_of_aliases_ &= !collides(given_.size() - 1);
  }
  held_.reserve(inputs_.size() + outputs_.size());
}

bool Plan::writes_overlap(std::vector<Region> regions) {
  std::erase_if(regions, [](const Region& region) { return region.extent.begin == region.extent.end; });
  std::ranges::sort(regions, {}, [](const Region& region) { return region.extent.begin; });
  Address used_until;
  Address written_until;
  for (const auto& [extent, is_written, storage] : regions) {
    if (extent.begin < (is_written ? used_until : written_until)) return true;
    used_until = std::max(used_until, extent.end);
    if (is_written) written_until = std::max(written_until, extent.end);
  }
  return false;
}

/// The recording's arrays still have their addresses.
std::vector<Plan::Region> Plan::external_regions(const Tape& tape, const std::vector<Uses>& uses) {
  std::vector<Extent> extents(tape.buffers.size());
  for (const Step& step : tape.steps)
    for_each_ref(step, [&](const Ref& ref) { extents[ref.buffer].include(Extent(ref.array)); });
  std::vector<Region> regions;
  for (size_t i = 0; i < extents.size(); ++i) {
    if (tape.buffers[i].storage != nullptr)
      regions.push_back({extents[i], !uses[i].writers.empty(), tape.buffers[i].storage});
  }
  return regions;
}

bool Plan::applies() const {
  return assumptions_.hold() && std::ranges::all_of(inputs_, [&](const Port& input) {
           if (input.variable == nullptr) return true;
           const Tensor& gradient = input.variable->grad;
           if (input.buffer == Ref::kAbsent) return !gradient.defined();
           return gradient.defined() && same_geometry(array(gradient), program_.buffer(input.buffer).geometry);
         });
}

bool Plan::collides(size_t input) const {
  const Region& own = given_[input];
  const auto is_in_the_way = [&](const Region& other) {
    return (own.is_written || other.is_written) && own.extent.overlaps(other.extent) && &other != &own;
  };
  return std::ranges::any_of(externals_, is_in_the_way) || std::ranges::any_of(given_, is_in_the_way);
}

bool Plan::accepts(const Bundle& arguments) {
  // Only those that have moved are checked, each against the ones that are in place.
  const auto address_of = [&](size_t i) { return array(tensor_at(inputs_[i], arguments)).address; };
  const auto has_moved = [&](size_t i) {
    return inputs_[i].buffer != Ref::kAbsent && given_[i].extent.begin != address_of(i);
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (has_moved(i)) given_[i].extent = {};
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!has_moved(i)) continue;
    given_[i].extent = Extent(array(tensor_at(inputs_[i], arguments)));
    if (!collides(i)) continue;
    given_[i].extent = {};
    return false;
  }
  return true;
}

void Plan::replay(const Bundle& arguments, Bundle& results, Arenas& arenas) {
  const Clearing clearing{held_};
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].buffer == Ref::kAbsent) continue;
    const TensorImpl& input = impl(held_.emplace_back(tensor_at(inputs_[i], arguments)));
    program_.bind(inputs_[i].buffer, input.array.address);
    if (given_[i].is_written) input.storage->note_write();
  }
  for (const Region& external : externals_) {
    if (external.is_written) external.storage->note_write();
  }

  const size_t first_output = held_.size();
  for (const Port& output : outputs_) {
    if (output.variable != nullptr) output.variable->grad = Tensor();  // which frees it for the pool
    Tensor& tensor = held_.emplace_back(output.external);
    if (output.buffer == Ref::kAbsent) continue;
    const Buffer& buffer = program_.buffer(output.buffer);
    tensor = output.pool->take(buffer.geometry, buffer.device);
    impl(tensor).grad_slot = output.dead_end;
    program_.bind(output.buffer, array(tensor).address);
  }

  program_.run(arenas);

  results.lengths = result_lengths_;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    TensorImpl* variable = outputs_[i].variable;
    (variable != nullptr ? variable->grad : results.tensors.emplace_back()) = std::move(held_[first_output + i]);
  }
}

}  // namespace ebb::detail::planning
