#include <algorithm>
#include <ebb/tensor/capture/frozen/frozen_plan.hpp>
#include <ebb/tensor/core/observer.hpp>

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

bool Surroundings::are_intact() const {
  const auto is_as_it_was = [](const Memory& memory) {
    return !memory.alive.expired() && memory.storage->generation() == memory.generation;
  };
  return std::ranges::all_of(storages, is_as_it_was) &&
         std::ranges::none_of(variables, &std::weak_ptr<TensorImpl>::expired);
}

FrozenPlan::FrozenPlan(Recording recording) : FrozenPlan(recording, recording.tape.uses()) {}

FrozenPlan::FrozenPlan(Recording& recording, const std::vector<Uses>& uses)
    : length_(recording.tape.steps.size()),
      surroundings_(std::move(recording.surroundings)),
      inputs_(std::move(recording.inputs)),
      outputs_(std::move(recording.outputs)),
      result_numbers_(std::move(recording.result_numbers)),
      externals_(external_regions(recording.tape, uses)),
      program_(std::move(recording.tape), Program::Memory::frozen) {
  was_free_of_aliases_ = !writes_overlap(externals_);
  for (const Port& input : inputs_) {
    Region& region = given_.emplace_back(Region{{}, false, nullptr});
    if (input.buffer == kAbsent) continue;
    region = {Extent(input.geometry), !uses[input.buffer].writers.empty(), nullptr};
    was_free_of_aliases_ &= !collides(given_.size() - 1);
  }
  held_.reserve(inputs_.size() + outputs_.size());
}

bool FrozenPlan::writes_overlap(std::vector<Region> regions) {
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
std::vector<FrozenPlan::Region> FrozenPlan::external_regions(const Tape& tape, const std::vector<Uses>& uses) {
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

bool FrozenPlan::applies() const {
  return surroundings_.are_intact() && std::ranges::all_of(inputs_, [&](const Port& input) {
           if (input.variable == nullptr) return true;
           const Tensor& gradient = input.variable->grad;
           if (input.buffer == kAbsent) return !gradient.defined();
           return gradient.defined() && same_geometry(array(gradient), input.geometry);
         });
}

bool FrozenPlan::collides(size_t input) const {
  const Region& own = given_[input];
  const auto is_in_the_way = [&](const Region& other) {
    return (own.is_written || other.is_written) && own.extent.overlaps(other.extent) && &other != &own;
  };
  return std::ranges::any_of(externals_, is_in_the_way) || std::ranges::any_of(given_, is_in_the_way);
}

bool FrozenPlan::accepts(const Bundle& arguments) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].buffer != kAbsent) settle(*impl(tensor_at(inputs_[i], arguments)).storage, given_[i].access());
  }
  // Only those that have moved are checked, each against the ones that are in place.
  const auto address_of = [&](size_t i) { return located(tensor_at(inputs_[i], arguments)).address; };
  const auto has_moved = [&](size_t i) {
    return inputs_[i].buffer != kAbsent && given_[i].extent.begin != address_of(i);
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (has_moved(i)) given_[i].extent = {};
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!has_moved(i)) continue;
    given_[i].extent = Extent(located(tensor_at(inputs_[i], arguments)));
    if (!collides(i)) continue;
    given_[i].extent = {};
    return false;
  }
  return true;
}

void FrozenPlan::replay(const Bundle& arguments, Bundle& results, Arenas& arenas) {
  const Clearing clearing{held_};
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].buffer == kAbsent) continue;
    const TensorImpl& input = impl(held_.emplace_back(tensor_at(inputs_[i], arguments)));
    program_.bind(inputs_[i].buffer, input.storage->address() + input.array.address.offset);
    if (given_[i].is_written) input.storage->note_write();
  }
  for (const Region& external : externals_) {
    settle(*external.storage, external.access());
    if (external.is_written) external.storage->note_write();
  }

  const size_t first_output = held_.size();
  for (const Port& output : outputs_) {
    if (output.variable != nullptr) output.variable->grad = Tensor();  // which frees it for the pool
    Tensor& tensor = held_.emplace_back(output.external);
    if (output.buffer == kAbsent) continue;
    tensor = output.pool->take(output.geometry, program_.buffer(output.buffer).device);
    impl(tensor).grad_slot = output.dead_end;
    program_.bind(output.buffer, impl(tensor).storage->address());
  }

  program_.run(arenas);

  results.numbers = result_numbers_;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    TensorImpl* variable = outputs_[i].variable;
    (variable != nullptr ? variable->grad : results.tensors.emplace_back()) = std::move(held_[first_output + i]);
  }
}

}  // namespace ebb::detail::planning
