#pragma once

#include <ebb/tensor/capture/memory.hpp>
#include <ebb/tensor/capture/passes.hpp>

namespace ebb::detail::planning {

/// An optimized tape, ready to run.
class Program {
 public:
  explicit Program(Tape recording);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const Buffer& buffer(size_t index) const { return tape_.buffers[index]; }
  /// Each argument and result must have its address before a run, and each external must be alive.
  void bind(size_t buffer, Address address);
  void run(Arenas& arenas);

  std::string describe() const;

 private:
  /// A step with its operands as a backend takes them.
  struct Task {
    explicit Task(const Step& source) : step(&source), target(&backend(source.device)), arrays(source) {}
    void run(Allocator& scratch) const;

    const Step* step;
    Backend* target;
    StepArrays arrays;
  };

  struct SetupTask : Task {
    using Task::Task;

    std::vector<const Storage*> externals{};  // that it depends on, through earlier tasks too
    std::optional<uint64_t> versions{};       // their sum when it last ran
  };

  /// Neighbouring tasks that are on one device, and either all suit a graph or all do not.
  struct Segment {
    Device device;
    bool suits_graph;
    std::vector<Task> tasks{};
    std::unique_ptr<Graph> graph{};
  };

  /// What the program has on one device.
  struct Site {
    /// Of the arena's temporaries, and of its scratch memory if a graph holds that address.
    std::array<Address, 2> addresses_in(const Arena& arena) const {
      return {arena.temporaries.address(), has_graph ? arena.scratch.block().address() : Address()};
    }

    bool has_graph = false;
    std::optional<std::array<Address, 2>> placed_at{};
  };

  void list_setup();
  void place_buffers(Arenas& arenas);
  void refresh_setup();
  void run_segment(Segment& segment, Scratch& scratch) const;

  Tape tape_;
  size_t recorded_steps_;
  ArenaLayout layout_;
  std::vector<std::vector<Ref*>> users_;  // of each buffer
  std::vector<SetupTask> setup_;
  std::vector<Segment> segments_;

  std::map<Device, Site> sites_;
  bool has_moved_ = true;  // whether a graph's addresses differ from the last run's
};

std::string describe(const Tape& tape, size_t recorded_steps, const ArenaLayout& layout);

}  // namespace ebb::detail::planning
