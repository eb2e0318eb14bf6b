#include <algorithm>
#include <ebb/tensor/capture/program.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <set>
#include <utility>

namespace ebb::detail::planning {
namespace {

constexpr int64_t kLeastLoan = int64_t{64} << 10;

Tape optimized(Tape tape, bool is_frozen) {
  constexpr int64_t kConstantBytes = int64_t{64} << 10;  // a step may have a plan for each of many shapes
  drop_dead_work(tape);
  drop_copies(tape);
  fold_constants(tape, is_frozen ? INT64_MAX : kConstantBytes);
  move_small_maps_first(tape);
  prepare_weights(tape, is_frozen ? INT64_MAX : get_prepared_weights_limit());
  std::set<Device> devices;
  for (const Buffer& buffer : tape.buffers) devices.insert(buffer.device);
  for (const Device device : devices) backend(device).optimize(tape);
  return tape;
}

class Sealed {
 public:
  explicit Sealed(Scratch& scratch) : scratch_(scratch) { scratch_.seal(true); }
  ~Sealed() { scratch_.seal(false); }
  Sealed(const Sealed&) = delete;
  Sealed& operator=(const Sealed&) = delete;

 private:
  Scratch& scratch_;
};

}  // namespace

Program::Task::Task(const Step& source)
    : step(&source),
      target(&backend(source.device)),
      arrays(source),
      kernel(source.renewal == kAbsent ? target->specialize(job()) : nullptr) {}

void Program::Task::run(Allocator& scratch) const {
  Workspace workspace(scratch);
  kernel ? kernel->run(workspace) : target->run(job(), workspace);
}

Program::Program(Tape recording, Memory memory)
    : is_frozen_(memory == Memory::frozen),
      recorded_steps_(recording.steps.size()),
      tape_(optimized(std::move(recording), is_frozen_)),
      layout_(lay_out_arena(tape_, memory == Memory::loans ? kLeastLoan : INT64_MAX)),
      users_(tape_.buffers.size()),
      forms_(tape_.preparations.size()) {
  const auto add_user = [&](Ref& ref) {
    users_[ref.buffer].push_back(&ref);
    ref.array.address = tape_.buffers[ref.buffer].address + ref.offset;
    if (ref.shift != kAbsent) shifted_.push_back(&ref);
  };
  for (auto* steps : {&tape_.setup, &tape_.steps}) {
    for (Step& step : *steps) {
      for_each_ref(step, add_user);
      if (step.renewal != kAbsent) renewed_.push_back(&step);
    }
  }
  for (WeightPreparation& weight : tape_.preparations) add_user(weight.source);
  for (const auto& [device, bytes] : layout_.bytes) sites_.try_emplace(device);
  list_tasks();
}

void Program::list_tasks() {
  for (const Step& step : tape_.steps) {
    const bool suits = backend(step.device).suits_graph(tape_, step);
    if (segments_.empty() || segments_.back().device != step.device || segments_.back().suits_graph != suits)
      segments_.push_back({step.device, suits});
    sites_[step.device].has_graph |= suits;
    segments_.back().tasks.emplace_back(step);
  }
  std::vector<bool> is_packed(tape_.buffers.size());
  for (const WeightPreparation& weight : tape_.preparations) is_packed[weight.buffer] = weight.is_optional();
  for (Segment& segment : segments_) {
    for (Task& task : segment.tasks) {
      const std::vector<Ref>& inputs = task.step->inputs;
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i].exists() && is_packed[inputs[i].buffer]) packed_inputs_.push_back({&task, i});
      }
    }
  }
}

void Program::bind(size_t buffer, Address address, Storage* storage) {
  Buffer& bound = tape_.buffers[buffer];
  bound.storage = storage;
  if (bound.address == address) return;
  bound.address = address;
  has_moved_ |= !bound.address_varies && !users_[buffer].empty() && sites_.at(bound.device).has_graph;
  for (Ref* ref : users_[buffer]) ref->array.address = address + ref->offset;
}

void Program::place_temporaries(Arenas& arenas) {
  bool is_in_place = true;
  for (const auto& [device, site] : sites_) {
    Arena& arena = arenas[device];
    arena.temporaries.reserve(layout_.bytes.at(device));
    is_in_place &= site.placed_at == site.addresses_in(arena);
  }
  if (is_in_place) return;
  has_moved_ = true;
  for (size_t i = 0; i < tape_.buffers.size(); ++i) {
    const Buffer& buffer = tape_.buffers[i];
    if (layout_.offsets[i] != ArenaLayout::kOutside)
      bind(i, arenas[buffer.device].temporaries.address() + layout_.offsets[i]);
  }
  for (auto& [device, site] : sites_) site.placed_at = site.addresses_in(arenas[device]);
}

void Program::compute_constants() {
  for (const Step& step : tape_.setup) {
    const size_t index = step.outputs[0].buffer;
    Buffer& constant = tape_.buffers[index];
    constant.memory = std::make_shared<Storage>(constant.device, constant.bytes);
    bind(index, constant.memory->address());
    const Task task(step);
    task.run(*task.target);
  }
  has_constants_ = true;
}

std::shared_ptr<PreparedWeight> Program::form_for(const WeightPreparation& weight) const {
  Storage& source = *buffer(weight.source.buffer).storage;
  const Address last_time = buffer(weight.buffer).address;
  if (is_frozen_) return prepared(source, weight.source.array, weight.preparation, Prepare::past_any_limit);
  if (weight.is_optional() && !source.note_reuse()) return nullptr;
  auto form = prepared(source, weight.source.array, weight.preparation, Prepare::if_there_is_room, last_time);
  if (form || weight.is_optional()) return form;
  return std::make_shared<PreparedWeight>(weight.source.array, source.device(), weight.preparation, last_time);
}

void Program::bind_prepared_weights() {
  for (size_t i = 0; i < forms_.size(); ++i) {
    std::shared_ptr<PreparedWeight>& form = forms_[i];
    if (form) {
      form->refresh();
      continue;
    }
    const WeightPreparation& weight = tape_.preparations[i];
    form = form_for(weight);
    form ? bind(weight.buffer, form->array().address, form->storage().get()) : bind(weight.buffer, {});
  }
  for (const auto& [task, index] : packed_inputs_) {
    const Array& packed = task->step->inputs[index].array;
    task->arrays.set_input(index, packed.address ? &packed : nullptr);
  }
}

/// The first run chooses algorithms and measures the workspace, which cannot be done within a graph.
void Program::run_segment(Segment& segment, Scratch& scratch) const {
  const auto run_tasks = [&] {
    for (const Task& task : segment.tasks) task.run(scratch);
  };
  if (segment.suits_graph && !has_moved_ && !segment.graph) {
    try {
      const Sealed sealed(scratch);
      segment.graph = backend(segment.device).record_graph(std::cref(run_tasks));
    } catch (const Error&) {  // nothing has run, and an error that is not the graph's own will come again
      segment.suits_graph = false;
    }
  }
  segment.graph ? segment.graph->launch() : run_tasks();
}

void Program::run_segments(Arenas& arenas) {
  if (has_moved_) {
    for (Segment& segment : segments_) segment.graph.reset();
  }
  for (Segment& segment : segments_) run_segment(segment, arenas[segment.device].scratch);
}

void Program::take_loans() {
  for (const ArenaLayout::Loan& loan : layout_.loans) {
    const Address address = loans_.emplace_back(loan.device, loan.bytes).address();
    for (const size_t buffer : loan.buffers) bind(buffer, address);
  }
}

void Program::end_run() noexcept {
  while (!loans_.empty()) loans_.pop_back();            // in this order, the next run gets each block again
  if (!is_frozen_) std::ranges::fill(forms_, nullptr);  // or one would outlive a change of its weight
}

void Program::reserve(Arenas& arenas) try {
  place_temporaries(arenas);
  if (!has_constants_) compute_constants();
  if (loans_.empty()) take_loans();
} catch (...) {
  end_run();
  throw;
}

void Program::run(Arenas& arenas, std::span<const int64_t> shifts, std::span<const Primitive> renewals) {
  const std::unique_ptr<Program, void (*)(Program*)> running(this, [](Program* own) { own->end_run(); });
  reserve(arenas);
  bind_prepared_weights();
  for (Ref* ref : shifted_) ref->array.address = buffer(ref->buffer).address + ref->offset + shifts[ref->shift];
  for (Step* step : renewed_) step->primitive = renewals[step->renewal];
  run_segments(arenas);
  for (auto& [device, site] : sites_) {
    Arena& arena = arenas[device];
    // A kernel may choose its method by the values. A graph would lose its scratch memory.
    if (has_moved_ || !site.has_graph) arena.scratch.grow();
    site.placed_at = site.addresses_in(arena);
  }
  has_moved_ = false;
}

std::string Program::describe() const { return planning::describe(tape_, recorded_steps_, layout_); }

}  // namespace ebb::detail::planning
