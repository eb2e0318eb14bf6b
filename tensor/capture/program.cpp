#include <algorithm>
#include <ebb/tensor/capture/program.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <utility>

namespace ebb::detail::planning {
namespace {

Tape optimized(Tape tape) {
  drop_dead_work(tape);
  drop_copies(tape);
  hoist_steady_work(tape);
  for (const Device device : kDevices) {
    if (std::ranges::count(tape.buffers, device, &Buffer::device) > 0) backend(device).optimize(tape);
  }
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

Program::Task::Task(const Step& source) : step(&source), target(&backend(source.device)) {
  for (const auto* refs : {&source.inputs, &source.outputs}) {
    for (const Ref& ref : *refs) operands.push_back(ref.exists() ? &ref.array : nullptr);
  }
}

void Program::Task::run(Allocator& scratch) const {
  const ArrayList all(operands);
  const size_t inputs = step->inputs.size();
  Workspace workspace(scratch);
  target->run({step->primitive, all.first(inputs), all.subspan(inputs), step->chain ? &*step->chain : nullptr},
              workspace);
}

Program::Program(Tape recording) : recorded_steps_(recording.steps.size()) {
  tape_ = optimized(std::move(recording));
  layout_ = lay_out_arena(tape_);
  users_.resize(tape_.buffers.size());
  for (auto* steps : {&tape_.setup, &tape_.steps}) {
    for (Step& step : *steps) {
      for_each_ref(step, [&](Ref& ref) {
        users_[ref.buffer].push_back(&ref);
        std::byte* data = tape_.buffers[ref.buffer].data;
        ref.array.data = data != nullptr ? data + ref.offset : nullptr;
      });
    }
  }
  list_setup();
  for (const Step& step : tape_.steps) {
    const bool suits = backend(step.device).suits_graph(tape_, step);
    const std::optional<Device> graph_device = suits ? std::optional(step.device) : std::nullopt;
    if (segments_.empty() || segments_.back().graph_device != graph_device) segments_.push_back({{}, graph_device});
    has_graph_[static_cast<size_t>(step.device)] |= suits;
    segments_.back().tasks.emplace_back(step);
  }
}

void Program::list_setup() {
  std::vector<std::vector<const Storage*>> externals(tape_.buffers.size());
  for (const Step& step : tape_.setup) {
    std::vector<const Storage*>& own = externals[step.outputs[0].buffer];
    for (const Ref& input : step.inputs) {
      if (!input.exists()) continue;
      if (const Storage* storage = buffer(input.buffer).storage) own.push_back(storage);
      std::ranges::copy(externals[input.buffer], std::back_inserter(own));
    }
    std::ranges::sort(own);
    own.erase(std::ranges::unique(own).begin(), own.end());
    setup_.emplace_back(step).externals = own;
  }
}

void Program::bind(size_t buffer, std::byte* data) {
  Buffer& bound = tape_.buffers[buffer];
  if (bound.data == data) return;
  bound.data = data;
  has_moved_ |= !bound.address_varies && has_graph(bound.device);
  for (Ref* ref : users_[buffer]) ref->array.data = data + ref->offset;
}

Program::Places Program::places_in(Arenas& arenas) const {
  Places places{};
  for (const Device device : kDevices) {
    const Arena& arena = arenas[device];
    places[static_cast<size_t>(device)] = {arena.temporaries.data(),
                                           has_graph(device) ? arena.scratch.block().data() : nullptr};
  }
  return places;
}

void Program::place_buffers(Arenas& arenas) {
  for (const Device device : kDevices) arenas[device].temporaries.reserve(layout_.bytes[static_cast<size_t>(device)]);
  const Places places = places_in(arenas);
  if (places == placed_at_) return;
  has_moved_ = true;
  for (size_t i = 0; i < tape_.buffers.size(); ++i) {
    Buffer& buffer = tape_.buffers[i];
    if (users_[i].empty()) continue;
    if (buffer.kind == Buffer::Kind::temporary) bind(i, arenas[buffer.device].temporaries.data() + layout_.offsets[i]);
    if (buffer.kind != Buffer::Kind::owned || buffer.memory.defined()) continue;
    buffer.memory = allocate({buffer.bytes}, DType::u8, buffer.device);
    buffer.data = nullptr;
    bind(i, array(buffer.memory).data);
  }
  placed_at_ = places;
}

void Program::refresh_setup() {
  for (SetupTask& task : setup_) {
    uint64_t versions = 0;
    bool is_exposed = false;
    for (const Storage* storage : task.externals) {
      versions += storage->version();
      is_exposed |= storage->is_exposed();
    }
    if (task.versions == versions && !is_exposed) continue;
    task.run(*task.target);
    task.versions = versions;
  }
}

/// The first run chooses algorithms and measures the workspace, which cannot be done within a graph.
void Program::run_segment(Segment& segment, Arenas& arenas) const {
  const auto run_tasks = [&] {
    for (const Task& task : segment.tasks) task.run(arenas[task.step->device].scratch);
  };
  if (!segment.graph_device || has_moved_) return run_tasks();
  if (!segment.graph) {
    const Sealed sealed(arenas[*segment.graph_device].scratch);
    segment.graph = backend(*segment.graph_device).record_graph(std::cref(run_tasks));
  }
  segment.graph->launch();
}

void Program::run(Arenas& arenas) {
  place_buffers(arenas);
  refresh_setup();
  if (has_moved_) {
    for (Segment& segment : segments_) segment.graph.reset();
  }
  for (Segment& segment : segments_) run_segment(segment, arenas);
  for (const Device device : kDevices) {
    // A kernel may choose its method by the values. A graph would lose its scratch memory.
    if (has_moved_ || !has_graph(device)) arenas[device].scratch.grow();
  }
  if (std::exchange(has_moved_, false)) placed_at_ = places_in(arenas);
}

std::string Program::describe() const { return planning::describe(tape_, recorded_steps_, layout_); }

}  // namespace ebb::detail::planning
