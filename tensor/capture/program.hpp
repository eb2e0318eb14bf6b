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
  void bind(size_t buffer, std::byte* data);
  void run(Arenas& arenas);

  std::string describe() const;

 private:
  /// A step with its operands as a backend takes them.
  struct Task {
    explicit Task(const Step& source);
    void run(Allocator& scratch) const;

    const Step* step;
    Backend* target;
    std::vector<const Array*> operands;
  };

  struct SetupTask : Task {
    using Task::Task;

    std::vector<const Storage*> externals{};  // that it depends on, through earlier tasks too
    std::optional<uint64_t> versions{};       // their sum when it last ran
  };

  /// Neighbouring tasks that all suit one device's graph, or all suit none.
  struct Segment {
    std::vector<Task> tasks;
    std::optional<Device> graph_device;
    std::unique_ptr<Graph> graph{};
  };

  /// On each device: the arena's temporaries, and its scratch memory if a graph holds that address.
  using Places = std::array<std::array<const std::byte*, 2>, kDevices.size()>;

  Places places_in(Arenas& arenas) const;
  bool has_graph(Device device) const { return has_graph_[static_cast<size_t>(device)]; }
  void list_setup();
  void place_buffers(Arenas& arenas);
  void refresh_setup();
  void run_segment(Segment& segment, Arenas& arenas) const;

  Tape tape_;
  size_t recorded_steps_;
  ArenaLayout layout_;
  std::vector<std::vector<Ref*>> users_;  // of each buffer
  std::vector<SetupTask> setup_;
  std::vector<Segment> segments_;

  std::array<bool, kDevices.size()> has_graph_{};

  std::optional<Places> placed_at_;
  bool has_moved_ = true;  // whether a graph's addresses differ from the last run's
};

std::string describe(const Tape& tape, size_t recorded_steps, const ArenaLayout& layout);

}  // namespace ebb::detail::planning
