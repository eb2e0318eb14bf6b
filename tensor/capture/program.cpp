#include <algorithm>
#include <ebb/tensor/capture/program.hpp>
#include <ebb/tensor/primitives/operands.hpp>
#include <set>
#include <utility>

namespace ebb::detail::planning {
namespace {

Tape optimized(Tape tape) {
  drop_dead_work(tape);
  drop_copies(tape);
  hoist_steady_work(tape);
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

void Program::Task::run(Allocator& scratch) const {
  Workspace workspace(scratch);
  target->run({step->primitive, arrays.operands(), step->epilogue ? &*step->epilogue : nullptr}, workspace);
}

Program::Program(Tape recording) : recorded_steps_(recording.steps.size()) {
  tape_ = optimized(std::move(recording));
  layout_ = lay_out_arena(tape_);
  users_.resize(tape_.buffers.size());
  for (auto* steps : {&tape_.setup, &tape_.steps}) {
    for (Step& step : *steps) {
      for_each_ref(step, [&](Ref& ref) {
        users_[ref.buffer].push_back(&ref);
        ref.array.address = tape_.buffers[ref.buffer].address + ref.offset;
      });
    }
  }
  list_setup();
  for (const auto& [device, bytes] : layout_.bytes) sites_.try_emplace(device);
  for (const Step& step : tape_.steps) {
    const bool suits = backend(step.device).suits_graph(tape_, step);
    if (segments_.empty() || segments_.back().device != step.device || segments_.back().suits_graph != suits)
      segments_.push_back({step.device, suits});
    sites_[step.device].has_graph |= suits;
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

void Program::bind(size_t buffer, Address address) {
  Buffer& bound = tape_.buffers[buffer];
  if (bound.address == address) return;
  bound.address = address;
  has_moved_ |= !bound.address_varies && sites_.at(bound.device).has_graph;
  for (Ref* ref : users_[buffer]) ref->array.address = address + ref->offset;
}

void Program::place_buffers(Arenas& arenas) {
  bool is_in_place = true;
  for (const auto& [device, site] : sites_) {
    Arena& arena = arenas[device];
    arena.temporaries.reserve(layout_.bytes.at(device));
    is_in_place &= site.placed_at == site.addresses_in(arena);
  }
  if (is_in_place) return;
  has_moved_ = true;
  for (size_t i = 0; i < tape_.buffers.size(); ++i) {
    Buffer& buffer = tape_.buffers[i];
    if (users_[i].empty()) continue;
    if (buffer.kind == Buffer::Kind::temporary)
      bind(i, arenas[buffer.device].temporaries.address() + layout_.offsets[i]);
    if (buffer.kind != Buffer::Kind::owned || buffer.memory.defined()) continue;
    buffer.memory = allocate({buffer.bytes}, DType::u8, buffer.device);
    buffer.address = {};
    bind(i, array(buffer.memory).address);
  }
  for (auto& [device, site] : sites_) site.placed_at = site.addresses_in(arenas[device]);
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
void Program::run_segment(Segment& segment, Scratch& scratch) const {
  const auto run_tasks = [&] {
    for (const Task& task : segment.tasks) task.run(scratch);
  };
  if (!segment.suits_graph || has_moved_) return run_tasks();
  if (!segment.graph) {
    const Sealed sealed(scratch);
    segment.graph = backend(segment.device).record_graph(std::cref(run_tasks));
  }
  segment.graph->launch();
}

void Program::run(Arenas& arenas) {
  place_buffers(arenas);
  refresh_setup();
  if (has_moved_) {
    for (Segment& segment : segments_) segment.graph.reset();
  }
  for (Segment& segment : segments_) run_segment(segment, arenas[segment.device].scratch);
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
