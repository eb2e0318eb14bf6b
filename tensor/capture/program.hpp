#pragma once

#include <ebb/tensor/capture/memory.hpp>
#include <ebb/tensor/capture/passes.hpp>
#include <ebb/tensor/core/prepared_weights.hpp>
#include <ebb/tensor/core/small_objects.hpp>
#include <list>

namespace ebb::detail::planning {

/// An optimized tape, ready to run.
class Program {
 public:
  enum class Memory : uint8_t {
    frozen,  // an arena, and its constants and prepared weights whatever their size: a run allocates nothing
    arena,
    loans,  // for the large temporaries. That is a little slower, but others can use the memory between two runs
  };

  Program(Tape recording, Memory memory);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const Buffer& buffer(size_t index) const { return tape_.buffers[index]; }
  int64_t arena_bytes(Device device) const { return layout_.bytes.at(device); }
  /// Each external and each result must have its address before a run, and a weight its storage too.
  void bind(size_t buffer, Address address, Storage* storage = nullptr);
  /// Takes the memory for a run, which run() otherwise does.
  void reserve(Arenas& arenas);
  /// The spans have an entry for each Ref::shift and each Step::renewal.
  void run(Arenas& arenas, std::span<const int64_t> shifts = {}, std::span<const Primitive> renewals = {});

  std::string describe() const;

 private:
  /// A step with its operands as a backend takes them.
  struct Task {
    explicit Task(const Step& source);
    Job job() const { return {step->primitive, arrays.operands(), step->epilogue ? &*step->epilogue : nullptr}; }
    void run(Allocator& scratch) const;

    const Step* step;
    Backend* target;
    StepArrays arrays;
    std::unique_ptr<Kernel> kernel;  // if the backend has specialized one
  };

  /// Neighbouring tasks that are on one device, and either all suit a graph or all do not.
  struct Segment {
    Device device;
    bool suits_graph;
    std::vector<Task> tasks{};
    std::unique_ptr<Graph> graph{};
  };

  /// An input that is absent in the runs that have no packed form.
  struct PackedInput {
    Task* task;
    size_t index;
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

  void list_tasks();
  void place_temporaries(Arenas& arenas);
  void compute_constants();
  void take_loans();
  void end_run() noexcept;
  std::shared_ptr<PreparedWeight> form_for(const WeightPreparation& weight) const;
  void bind_prepared_weights();
  void run_segment(Segment& segment, Scratch& scratch) const;
  void run_segments(Arenas& arenas);

  bool is_frozen_;
  size_t recorded_steps_;
  Tape tape_;
  ArenaLayout layout_;
  std::vector<std::vector<Ref*>> users_;  // of each buffer
  std::vector<Ref*> shifted_;
  std::vector<Step*> renewed_;
  std::vector<PackedInput> packed_inputs_;
  std::vector<Segment> segments_;
  std::vector<std::shared_ptr<PreparedWeight>> forms_;  // for each preparation: during a run, or for good if frozen
  std::list<Storage, SmallAllocator<Storage>> loans_;   // during a run

  std::map<Device, Site> sites_;
  bool has_constants_ = false;
  bool has_moved_ = true;  // whether a graph's addresses differ from the last run's
};

std::string describe(const Tape& tape, size_t recorded_steps, const ArenaLayout& layout);

}  // namespace ebb::detail::planning
